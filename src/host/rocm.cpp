#include "host/rocm.hpp"

#include "core/error.hpp"
#include "host/snapshot.hpp"
#include "host/system_files.hpp"

namespace anyfer::host {

RocmAdvice rocm_advice(const std::string& gfx_target, const std::string& rocm_version) {
  const std::string name = "HSA_OVERRIDE_GFX_VERSION";
  if (gfx_target == "gfx90c") {
    return {{{name, "9.0.0"}, {"HSA_ENABLE_SDMA", "0"}},
            "this is reported to work with ROCm 5.7, and to fail with 6.0"};
  }
  if (gfx_target == "gfx902" || gfx_target == "gfx909") return {{{name, "9.0.0"}}};
  if (gfx_target.starts_with("gfx103") && gfx_target != "gfx1030") return {{{name, "10.3.0"}}};
  if (gfx_target == "gfx1103") {
    if (!rocm_version.empty() && is_older(rocm_version, "7.2")) {
      return {{{name, "11.0.2"}}, "11.0.0 is the other choice, but can hang; ROCm 7.2 needs neither"};
    }
    return {{}, "before ROCm 7.2, set HSA_OVERRIDE_GFX_VERSION=11.0.2"};
  }
  if (gfx_target == "gfx1150" || gfx_target == "gfx1151") return {{}, "use ROCm 7.2 or later"};
  return {};
}

std::string spell_settings(const std::map<std::string, std::string>& settings) {
  std::vector<std::string> words;
  words.reserve(settings.size());
  for (const auto& [name, value] : settings) words.push_back(text("{}={}", name, value));
  return join(words, " ");
}

}  // namespace anyfer::host
