#include "quantise/calibrate.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "quantise/histogram.hpp"
#include "runtime/runner.hpp"

namespace anyfer {
namespace {

/// The tensor is one of `count` samples.
void add_sample(const ProductLayer& product, const Tensor& tensor, size_t count, InputStatistics& statistics) {
  constexpr int64_t kWindows = 4096;
  statistics.rounder.observe(product, tensor, ceil_div(kWindows, count));
  const int axis = product.channel_axis;
  const int64_t channels = tensor.shape()[axis];
  const int64_t run = element_count({tensor.shape().begin() + axis + 1, tensor.shape().end()});
  const double share = 1.0 * channels / tensor.count() / count;
  statistics.means.resize(channels);
  statistics.peaks.resize(channels);
  for (int64_t first = 0; first < tensor.count(); first += run) {
    const int64_t channel = first / run % channels;
    double sum = 0;
    float peak = statistics.peaks[channel];
    for (const float x : tensor.values<float>().subspan(first, run)) sum += x, peak = std::max(peak, std::abs(x));
    statistics.means[channel] += sum * share;
    statistics.peaks[channel] = peak;
  }
}

/// The group that the only product after this one reads.
std::optional<int> group_after(const FloatNetwork& floats, size_t product) {
  const std::set<size_t>& neighbours = floats.products[product].neighbours;
  const auto later = neighbours.upper_bound(product);
  if (std::distance(later, neighbours.end()) != 1) return std::nullopt;
  return floats.group_of.at(floats.input_of(floats.products[*later]));
}

/// Convolutions of one image run as one if their results are rounded alike, as at the start of a detector's branches.
/// So where one's range covers the other's and is not much wider, both take it.
void share_ranges(const FloatNetwork& floats, std::vector<Quantisation>& groups) {
  constexpr float kMostWidening = 1.6F;
  const auto may_replace = [](const Quantisation& wide, const Quantisation& narrow) {
    return wide.scale <= kMostWidening * narrow.scale && wide.dequantise(0) < narrow.dequantise(0) + wide.scale &&
           wide.dequantise(UINT8_MAX) >= narrow.dequantise(UINT8_MAX);
  };
  std::map<std::string, size_t> first_readers;
  for (size_t i = 0; i < floats.products.size(); ++i) {
    if (floats.products[i].is_pixelwise || floats.products[i].groups > 1) continue;
    const size_t first = first_readers.try_emplace(floats.input_of(floats.products[i]), i).first->second;
    const std::optional<int> a = group_after(floats, first), b = group_after(floats, i);
    if (!a || !b) continue;
    if (may_replace(groups[*a], groups[*b])) groups[*b] = groups[*a];
    if (may_replace(groups[*b], groups[*a])) groups[*a] = groups[*b];
  }
}

/// The sums that give a tensor's noise over several runs.
struct Noise {
  double count = 0, sum = 0, squares = 0, squared_errors = 0;

  void add(const Tensor& actual, const Tensor& expected) {
    count += expected.count();
    for (int64_t i = 0; i < expected.count(); ++i) {
      const double x = expected.values<float>()[i], error = actual.values<float>()[i] - x;
      sum += x;
      squares += x * x;
      squared_errors += error * error;
    }
  }
  double share() const { return squared_errors == 0 ? 0 : squared_errors / std::max(squares - sum * sum / count, 0.0); }
};

}  // namespace

Calibration Calibrator::calibrate() const {
  std::set<std::string> wanted;
  for (const ProductLayer& product : floats.products) wanted.insert(floats.input_of(product));
  for (const auto& [name, group] : floats.group_of) {
    if (!floats.moved.contains(name)) wanted.insert(name);
  }
  const std::vector<std::string> names(wanted.begin(), wanted.end());
  Model model("calibration", ending_at(floats.network, names));
  Runner runner(model, device, options);

  Calibration calibration;
  calibration.inputs.resize(floats.products.size());
  std::vector<Histogram> histograms(floats.group_count);
  std::vector<Tensor> tensors(names.size());
  for (size_t sample = 0; sample < samples.count; ++sample) {
    runner.run(samples.inputs(sample));
    for (size_t i = 0; i < names.size(); ++i) {
      runner.read_output(i, tensors[i]);
      if (!floats.moved.contains(names[i])) histograms[floats.group_of.at(names[i])].add(tensors[i].values<float>());
    }
    for (size_t i = 0; const ProductLayer& product : floats.products) {
      const Tensor& input = tensors[std::ranges::lower_bound(names, floats.input_of(product)) - names.begin()];
      add_sample(product, input, samples.count, calibration.inputs[i++]);
    }
    progress("calibrating", sample + 1, samples.count);
  }

  for (const std::string& name : names) {
    if (!histograms[floats.group_of.at(name)].is_finite())
      fail("the samples make the tensor {:?} infinite or NaN", name);
  }
  for (const Histogram& histogram : histograms) calibration.groups.push_back(histogram.least_error());
  for (size_t i = 0; const ProductLayer& product : floats.products)
    calibration.inputs[i++].rounder.factorise(product.bias.count() > 0);
  share_ranges(floats, calibration.groups);
  return calibration;
}

std::vector<double> Calibrator::measure_noise(const Calibration& calibration) const {
  constexpr size_t kMostSamples = 4;
  std::vector<std::string> ends;
  for (const ProductLayer& product : floats.products) {
    if (product.is_last) ends.push_back(floats.output_of(product));
  }
  std::vector<std::vector<Tensor>> inputs(std::min(samples.count, kMostSamples));
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = samples.unpadded_inputs(i * samples.count / inputs.size());
  const auto results_of = [&](const Network& network) {
    Model model("calibration", ending_at(network, ends));
    Runner runner(model, device, options);
    std::vector<Tensor> results;
    for (const std::vector<Tensor>& sample : inputs) {
      runner.run(sample);
      for (size_t end = 0; end < ends.size(); ++end) results.push_back(runner.output(end));
    }
    return results;
  };

  const std::vector<Tensor> expected = results_of(floats.network);
  std::vector<double> shares(floats.products.size());
  size_t trials = 0;
  const auto noise_of = [&](std::initializer_list<size_t> products) {
    std::vector<bool> chosen(shares.size());
    for (const size_t product : products) chosen[product] = true;
    const std::vector<Tensor> actual = results_of(with_qdq(floats, calibration, chosen));
    std::vector<Noise> noises(ends.size());
    for (size_t i = 0; i < actual.size(); ++i) noises[i % ends.size()].add(actual[i], expected[i]);
    double share = 0;
    for (const Noise& noise : noises) share += noise.share() / ends.size();
    progress("trying each layer", ++trials, shares.size() + floats.sums.size());
    return share;
  };
  for (size_t product = 0; product < shares.size(); ++product) shares[product] = noise_of({product});
  // A shortcut also answers for what it takes to keep its sum in integers.
  for (const auto& [main, shortcut] : floats.sums)
    shares[shortcut] = std::max(shares[shortcut], noise_of({main, shortcut}) - shares[main]);
  return shares;
}

}  // namespace anyfer
