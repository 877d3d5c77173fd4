#include "server/models/served_port.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "server/models/datatypes.hpp"

namespace anyfer::server {
namespace {

/// The open dimensions of `from` pass their sizes to those of `to`, in order.
Shape carried_over(const Shape& shape, const Shape& from, Shape to) {
  if (!fits(shape, from)) fail("the shape {} is not the configuration's {}", to_string(shape), to_string(from));
  auto open = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == kUnknownDim) *(open = std::find(open, to.end(), kUnknownDim)) = shape[axis];
  }
  return to;
}

/// Of the known dimensions, and how many are open.
std::pair<int64_t, int64_t> size_of_pattern(Shape shape) {
  const auto open = static_cast<int64_t>(erase(shape, kUnknownDim));
  return {element_count(shape), open};
}

/// Line N names class N, so blank lines count.
std::vector<std::string> read_lines(const std::string& path) {
  const std::string all = read_text(path);
  std::vector<std::string> lines;
  for (size_t start = 0, end = 0; start < all.size(); start = end + 1) {
    end = std::min(all.find('\n', start), all.size());
    lines.emplace_back(trimmed(std::string_view(all).substr(start, end - start)));
  }
  return lines;
}

ServedPort configured(const std::vector<Port>& own, const PortConfig& given, bool is_batched) {
  const auto found = std::ranges::find(own, given.name, &Port::name);
  if (found == own.end()) fail("the model has none of that name");
  ServedPort port{*found, static_cast<size_t>(found - own.begin())};
  port.format = given.format;
  Shape& shape = port.type.shape;
  if (given.dtype && given.dtype != port.type.dtype) {
    fail("the model has TYPE_{}, not TYPE_{}", datatype_of(port.type.dtype).name, datatype_of(*given.dtype).name);
  }
  if (is_batched) {
    if (shape.empty() || (shape[0] != kUnknownDim && shape[0] != 1)) {
      fail("the model has {}, without the batch axis that max_batch_size needs", to_string(shape));
    }
    shape[0] = kUnknownDim;
  }
  if (!given.label_file.empty()) port.labels = read_lines(given.label_file);
  if (given.dims.empty()) return port;

  const auto whole = [&](Shape dims) {
    if (is_batched) dims.insert(dims.begin(), kUnknownDim);
    return dims;
  };
  Shape wanted = whole(given.reshape.value_or(given.dims));
  const auto agree = [](int64_t a, int64_t b) { return a == b || a == kUnknownDim || b == kUnknownDim; };
  if (!std::ranges::equal(wanted, shape, agree)) fail("the model has {}, not {}", to_string(shape), to_string(wanted));
  if (!given.reshape) {
    std::ranges::transform(wanted, shape, shape.begin(), [](int64_t a, int64_t b) { return std::max(a, b); });
    return port;
  }
  shape = whole(given.dims);
  if (size_of_pattern(shape) != size_of_pattern(wanted)) fail("its dims and its reshape differ in size");
  port.own_shape = std::move(wanted);
  return port;
}

std::vector<ServedPort> all_configured(const char* kind, const std::vector<Port>& own,
                                       const std::vector<PortConfig>& given, const ModelConfig& config) {
  std::vector<ServedPort> ports;
  for (const PortConfig& each : given) {
    in_context(text("the configuration's {} '{}'", kind, each.name), [&] {
      if (std::ranges::count(given, each.name, &PortConfig::name) > 1) fail("it is listed twice");
      ports.push_back(configured(own, each, config.max_batch_size > 0));
    });
  }
  return ports;
}

std::vector<PortConfig> with_the_unlisted(std::vector<PortConfig> given, const std::vector<Port>& own) {
  for (const Port& port : own) {
    if (std::ranges::count(given, port.name, &PortConfig::name) == 0) given.push_back({port.name});
  }
  return given;
}

}  // namespace

Shape ServedPort::to_model(const Shape& shape) const {
  return own_shape ? carried_over(shape, type.shape, *own_shape) : shape;
}

Shape ServedPort::to_client(const Shape& shape) const {
  return own_shape ? carried_over(shape, *own_shape, type.shape) : shape;
}

bool fits(const Shape& shape, const Shape& pattern) {
  return std::ranges::equal(shape, pattern, [](int64_t dim, int64_t wanted) { return wanted < 0 || dim == wanted; });
}

std::vector<ServedPort> served_inputs(const std::vector<Port>& own, const ModelConfig& config) {
  std::vector<ServedPort> ports = all_configured("input", own, with_the_unlisted(config.inputs, own), config);
  std::ranges::sort(ports, {}, &ServedPort::index);
  return ports;
}

std::vector<ServedPort> served_outputs(const std::vector<Port>& own, const ModelConfig& config) {
  return all_configured("output", own, config.outputs.empty() ? with_the_unlisted({}, own) : config.outputs, config);
}

}  // namespace anyfer::server
