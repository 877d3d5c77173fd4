#include "backends/vulkan/vulkan_device.hpp"

#include <iterator>
#include <sstream>

#include "backends/vulkan/cache_file.hpp"
#include "backends/vulkan/gpu_device.hpp"
#include "backends/vulkan/self_test.hpp"
#include "core/error.hpp"

namespace anyfer::vulkan {
namespace {

/// The file holds the names of the families that failed, a line each.
constexpr std::string_view kOutcomeExtension = "failed";

std::shared_ptr<Gpu> open_gpu(int index) {
  const Switches switches = Switches::from_environment();
  const std::vector<Capabilities> devices = find_devices();
  if (index >= devices.size())
    fail("Vulkan shows {} device{}, counted from 0", devices.size(), devices.size() == 1 ? "" : "s");
  return std::make_shared<Gpu>(devices[index], switches);
}

std::string id_of(int index) { return text("vulkan:{}", index); }

std::vector<std::byte> outcome_of(const std::vector<FamilyResult>& results) {
  std::string lines;
  for (const FamilyResult& result : results) {
    if (!result.problem.empty()) lines += result.family + "\n";
  }
  const auto bytes = std::as_bytes(std::span(lines));
  return {bytes.begin(), bytes.end()};
}

std::vector<FamilyResult> test_and_remember(const std::shared_ptr<Gpu>& gpu, int index, bool is_thorough) {
  std::vector<FamilyResult> results = run_self_test(std::make_shared<GpuDevice>(gpu, id_of(index)), is_thorough);
  write_cache_file(gpu->cache_path(kOutcomeExtension), outcome_of(results));
  return results;
}

}  // namespace

std::vector<Listing> list_devices() {
  std::vector<Listing> listings;
  for (const Capabilities& device : find_devices()) {
    listings.push_back({{.id = id_of(listings.size()), .name = device.properties.deviceName, .card = device.card()},
                        device.is_software(),
                        device.is_nvidia()});
  }
  return listings;
}

std::shared_ptr<Device> open_device(int index) {
  const std::shared_ptr<Gpu> gpu = open_gpu(index);
  std::optional<std::vector<std::byte>> outcome = read_cache_file(gpu->cache_path(kOutcomeExtension));
  if (!outcome) outcome = outcome_of(test_and_remember(gpu, index, false));
  std::istringstream lines(std::string(reinterpret_cast<const char*>(outcome->data()), outcome->size()));
  return std::make_shared<GpuDevice>(gpu, id_of(index),
                                     std::set<std::string>(std::istream_iterator<std::string>(lines), {}));
}

std::vector<FamilyResult> test_device(int index) { return test_and_remember(open_gpu(index), index, true); }

}  // namespace anyfer::vulkan
