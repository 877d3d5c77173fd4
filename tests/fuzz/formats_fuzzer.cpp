// The target for OpenVINO IR, TFLite and TensorFlow, whose seeds decide which reader it explores. An input is a model's
// file, and then those that lie beside it, each after a mark: weights or an index, a shard, and metadata.

#include <vector>

#include "exercise.hpp"
#include "import/import.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace anyfer;
  constexpr std::string_view kMark = "@next file@";
  const std::string_view all(reinterpret_cast<const char*>(data), size);
  std::vector<std::string_view> files;
  for (size_t start = 0; start <= size; start += files.back().size() + kMark.size()) {
    files.push_back(all.substr(start, all.find(kMark, start) - start));
  }
  const auto read = [&](const std::string& name) -> std::optional<std::string> {
    const size_t index = name.ends_with(".bin") || name.ends_with(".index") ? 1 : name.ends_with(".yaml") ? 3 : 2;
    return index < files.size() ? std::optional(std::string(files[index])) : std::nullopt;
  };
  const std::vector<char> model(files[0].begin(), files[0].end());  // A copy, so that reading past its end is seen.
  try {
    testing::exercise(import_from_memory(std::as_bytes(std::span(model)), {"model", read}), size);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
