// Compiles pipelines, and prints the driver's account of them. It runs nothing, so a GPU that Mesa only pretends to
// have will do. Fails if a pipeline spills, or if on an Intel GPU too little of a 3x3 or 1x1 layer's inner loop is
// multiply-adds.
//
//   vulkan_statistics [--all] [--list] [--units N] [MODEL...]
//
// It takes the pipelines that are chosen, in the default precision, for the models' steps and the self-test's. With
// --all it takes every one on offer, in both precisions, and for more steps. --list prints a line for each, and --units
// gives the size that timing would find for a GPU whose driver does not tell it.

#include <algorithm>
#include <cstdio>
#include <set>

#include "../steps.hpp"
#include "backends/vulkan/offers/offers.hpp"
#include "backends/vulkan/self_test_cases.hpp"
#include "compiled.hpp"
#include "core/error.hpp"
#include "runtime/model.hpp"

namespace anyfer::vulkan {
namespace {

/// A step of dot products has the same loads as one in f16, and twice its products in half as many instructions.
constexpr int kLeastPercent = 70, kLeastPercentOfDots = 60;

struct Options {
  explicit Options(std::span<char*> words) {
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string word = words[i];
      if (word == "--all") {
        takes_all = true;
      } else if (word == "--list") {
        lists = true;
      } else if (word == "--units" && i + 1 < words.size()) {
        units = std::stod(words[++i]);
      } else {
        models.push_back(word);
      }
    }
  }

  bool takes_all = false, lists = false;
  double units = 0;
  std::vector<std::string> models;
};

struct Subject {
  std::string family, title;
  bool has_common_window = false;  ///< Whether it is chosen for a model's 3x3 or 1x1 convolution.
  std::shared_ptr<Pipeline> pipeline;
};

class Collector {
 public:
  Collector(const Options& options, Pipelines& pipelines)
      : options_(options), pipelines_(pipelines), limits_(pipelines.gpu()->limits) {
    const Capabilities& device = pipelines.gpu()->capabilities;
    if (options.units > 0) limits_ = rescaled(limits_, device, options.units / limits_.compute_units);
    if (limits_.matrices && !device.is_intel())
      limits_.matrices->lane_elements = 16;  // RDNA3's lanes hold each weight twice.

    const Precision usual = limits_.has_quick_f16 ? Precision::f16 : Precision::f32;
    for (const std::string& path : options.models) {
      const Graph graph = Model(path).graph({});
      for (const Precision precision : {Precision::f32, Precision::f16}) {
        if (precision != usual && !options.takes_all) continue;
        for (const Step& step : make_schedule(graph, precision, 8).steps) add(step, true);
      }
    }
    for (const TestCase& test : self_test_cases()) add(test.step, false);
    if (options.takes_all) std::ranges::for_each(varied_steps(), [&](const Step& step) { add(step, false); });
  }

  std::vector<Subject> subjects;

 private:
  void add(const Step& step, bool is_of_model) {
    const Offers offers = offers_for(step, limits_);
    const Offer* chosen = &*std::ranges::min_element(offers, {}, &Offer::estimated_us);
    const auto* conv = step.as<Conv>();
    const bool has_common_window = conv && conv->y.size == conv->x.size && (conv->x.size == 1 || conv->x.size == 3);
    for (const Offer& offer : offers) {
      if (&offer != chosen && !options_.takes_all) continue;
      std::shared_ptr<Pipeline> pipeline = pipelines_.find(offer.launch);
      if (!seen_.insert(pipeline.get()).second) continue;
      const std::string window =
          conv ? text(", {}x{} of {}", conv->y.size, conv->x.size, conv->weights.shape()[1]) : "";
      subjects.push_back({offer.family,
                          text("{}{} for {}{}", offer.family, offer.details, to_string(step.output.shape()), window),
                          is_of_model && has_common_window && &offer == chosen, std::move(pipeline)});
    }
  }

  const Options& options_;
  Pipelines& pipelines_;
  Limits limits_;
  std::set<Pipeline*> seen_;
};

struct Summary {
  int pipelines = 0, spilling = 0, narrow = 0, most_registers = 0;
  std::vector<int> percents;
};

void print(const std::map<std::string, Summary>& families) {
  std::printf("%-22s %9s %8s %5s %9s  %s\n", "family", "pipelines", "spilling", "SIMD8", "registers",
              "multiply-adds in 3x3 and 1x1 layers");
  for (auto [family, summary] : families) {
    std::vector<int>& percents = summary.percents;
    std::ranges::sort(percents);
    const std::string shares = percents.empty() ? ""
                                                : text("{}% to {}%, median {}%", percents.front(), percents.back(),
                                                       percents[percents.size() / 2]);
    std::puts(text("{:<22} {:>9} {:>8} {:>5} {:>9}  {}", family, summary.pipelines, summary.spilling, summary.narrow,
                   summary.most_registers > 0 ? std::to_string(summary.most_registers) : "-", shares)
                  .c_str());
  }
}

int report(const Options& options) {
  Pipelines pipelines(open_for_statistics());
  const Capabilities& device = pipelines.gpu()->capabilities;
  std::puts(text("{}, {}", device.properties.deviceName, device.properties12.driverInfo).c_str());
  const std::vector<Subject> subjects = Collector(options, pipelines).subjects;
  std::vector<Pipeline*> all(subjects.size());
  std::ranges::transform(subjects, all.begin(), [](const Subject& subject) { return subject.pipeline.get(); });
  pipelines.compile(all);

  std::map<std::string, Summary> families;
  bool has_failed = false;
  for (const Subject& subject : subjects) {
    const Compiled compiled = account_of(*subject.pipeline);
    Summary& summary = families[subject.family];
    ++summary.pipelines;
    summary.spilling += compiled.spills;
    summary.narrow += compiled.width == 8;
    summary.most_registers = std::max(summary.most_registers, compiled.registers);
    const int percent = 100 * compiled.loop_multiply_adds / std::max(compiled.loop_instructions, 1);
    const bool is_counted = device.is_intel() && subject.has_common_window && subject.family.starts_with("conv");
    if (is_counted) summary.percents.push_back(percent);
    const int least = subject.family.ends_with("_dots") ? kLeastPercentOfDots : kLeastPercent;
    const bool fails = compiled.spills || (is_counted && percent < least);
    has_failed |= fails;
    if (!fails && !options.lists) continue;
    std::puts(text("{}{}: SIMD{}{}, {} multiply-adds in {} instructions", fails ? "FAILED " : "", subject.title,
                   compiled.width, compiled.spills ? ", spills" : "", compiled.loop_multiply_adds,
                   compiled.loop_instructions)
                  .c_str());
  }
  print(families);
  return has_failed;
}

}  // namespace
}  // namespace anyfer::vulkan

int main(int count, char** arguments) {
  try {
    return anyfer::vulkan::report(anyfer::vulkan::Options({arguments + 1, arguments + count}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
