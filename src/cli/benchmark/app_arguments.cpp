#include "cli/benchmark/app_arguments.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "core/error.hpp"
#include "runtime/devices.hpp"

namespace anyfer::cli {
namespace {

std::vector<std::string> split_at_commas(std::string_view list) {
  std::vector<std::string> words;
  for (const auto part : std::views::split(list, ',')) words.emplace_back(part.begin(), part.end());
  return words;
}

/// -1 unless all of it is a number that is not negative.
int number_in(std::string_view word) {
  int number = -1;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  return error == std::errc() && end == word.end() ? std::max(number, -1) : -1;
}

int64_t parse_dimension(std::string word) {
  std::erase(word, ' ');
  if (word == "?" || word == "-1" || word.find("..") != std::string::npos) return kUnknownDim;
  if (number_in(word) < 1) fail("'{}' is not a dimension", word);
  return number_in(word);
}

}  // namespace

AppDevice parse_app_device(std::string word) {
  constexpr int kUsualBatch = 16, kLargestBatch = 1024;
  const std::string typed = word;
  std::ranges::transform(word, word.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (word == "auto") return {"auto", {"gpu", "cpu"}};

  AppDevice device;
  for (const std::string scheme : {"auto", "multi", "hetero", "batch"}) {
    if (device.scheme.empty() && word.starts_with(scheme + ":")) device.scheme = scheme;
  }
  if (!device.scheme.empty()) word.erase(0, device.scheme.size() + 1);
  if (device.scheme == "batch") {
    const size_t open = word.ends_with(')') ? word.find('(') : std::string::npos;
    device.batch = open == std::string::npos ? kUsualBatch : number_in(word.substr(open + 1, word.size() - open - 2));
    if (device.batch < 1 || device.batch > kLargestBatch) fail("'{}' needs a batch from 1 to {}", typed, kLargestBatch);
    word = word.substr(0, open);
  }

  device.members = split_at_commas(word);
  const auto is_device = [](const std::string& member) {
    return member.starts_with("gpu.") ? number_in(member.substr(4)) >= 0 : member != "auto" && is_device_spec(member);
  };
  const bool takes_one = device.scheme.empty() || device.scheme == "batch";
  if (word.empty() || (takes_one && device.members.size() > 1) || !std::ranges::all_of(device.members, is_device)) {
    fail("'{}' is none of CPU, GPU, GPU.N, AUTO[:A,B], MULTI:A,B, HETERO:A,B and BATCH:A(N)", typed);
  }
  return device;
}

ShapeLists parse_shape_lists(const std::string& word) {
  ShapeLists lists;
  std::string name;
  for (size_t start = 0; start < word.size();) {
    const size_t open = word.find('[', start), close = word.find(']', open);
    if (close == std::string::npos) fail("'{}' is not a shape such as [1,3,224,224] or name[1,3,224,224]", word);
    if (open > start) name = word.substr(start, open - start);
    if (name.starts_with(',')) name.erase(0, 1);
    Shape& shape = lists[name].emplace_back();
    std::ranges::transform(split_at_commas(word.substr(open + 1, close - open - 1)), std::back_inserter(shape),
                           parse_dimension);
    start = close + 1;
  }
  return lists;
}

}  // namespace anyfer::cli
