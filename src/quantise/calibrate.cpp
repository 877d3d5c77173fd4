#include "quantise/calibrate.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "quantise/histogram.hpp"
#include "runtime/runner.hpp"

namespace anyfer {
namespace {

/// Adds the mean of each channel, divided by `count`.
void add_means(const Tensor& tensor, int axis, size_t count, std::vector<double>& means) {
  const int64_t channels = tensor.shape()[axis];
  const int64_t run = element_count({tensor.shape().begin() + axis + 1, tensor.shape().end()});
  const double share = 1.0 * channels / tensor.count() / count;
  means.resize(channels);
  for (int64_t first = 0; first < tensor.count(); first += run) {
    double sum = 0;
    for (const float x : tensor.values<float>().subspan(first, run)) sum += x;
    means[first / run % channels] += sum * share;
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
  calibration.input_means.resize(floats.products.size());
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
      add_means(input, product.channel_axis, samples.count, calibration.input_means[i++]);
    }
    progress("calibrating", sample + 1, samples.count);
  }

  for (const std::string& name : names) {
    if (!histograms[floats.group_of.at(name)].is_finite())
      fail("the samples make the tensor {:?} infinite or NaN", name);
  }
  for (const Histogram& histogram : histograms) calibration.groups.push_back(histogram.least_error());
  return calibration;
}

std::vector<double> Calibrator::measure_noise(const Calibration& calibration) const {
  constexpr size_t kMostSamples = 4;
  std::vector<std::string> ends;
  for (const ProductLayer& product : floats.products) {
    if (product.is_last) ends.push_back(floats.output_of(product));
  }
  std::vector<std::vector<Tensor>> inputs(std::min(samples.count, kMostSamples));
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = samples.inputs(i * samples.count / inputs.size());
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
