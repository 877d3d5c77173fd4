#include "cli/setup.hpp"

#include <future>

#include "cli/console.hpp"
#include "core/error.hpp"

namespace anyfer::cli {
namespace {

std::optional<Precision> parse_precision(const std::string& word) {
  if (word == "auto") return {};
  for (const Precision precision : {Precision::f32, Precision::f16}) {
    if (word == name_of(precision)) return precision;
  }
  fail("no device supports the precision {}; use f32 or f16", word);
}

}  // namespace

void Setup::announce(const Plan& plan) const {
  if (!opened.notice.empty()) print_note(opened.notice);
  const DeviceInfo& info = plan.device().info();
  print_note(text("device: {} ({}), {}", info.id, info.name, name_of(plan.precision())));
}

Setup set_up(const std::string& model_path, const SharedArguments& arguments) {
  PlanOptions options{.shapes = arguments.shapes, .precision = parse_precision(arguments.precision)};
  auto device = std::async(std::launch::async, [&] { return open_device(arguments.device, arguments.threads); });
  auto model = std::make_unique<Model>(model_path);
  return {std::move(model), device.get(), std::move(options)};
}

}  // namespace anyfer::cli
