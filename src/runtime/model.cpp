#include "runtime/model.hpp"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <utility>

#include "backends/dla/loadable.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "engine/container.hpp"
#include "import/import.hpp"
#include "operators/segment.hpp"
#include "operators/specialise.hpp"
#include "passes/optimise.hpp"
#include "passes/origins.hpp"
#include "passes/rebatch.hpp"
#include "runtime/arena_pool.hpp"

namespace anyfer {
namespace {

constexpr size_t kMaxFileBytes = size_t{16} << 30;

Engine load(const std::string& path, const Cut& cut, Model::Weights weights, Paths& files_read) {
  const std::vector<std::byte> file = read_file(model_file_at(path), kMaxFileBytes);
  files_read.insert(model_file_at(path));
  WeightFiles files;
  const bool leaves_weights = weights == Model::Weights::in_files;
  if (!has_engine_magic(file)) {
    Network network = dla::import_or_load(
        file, [&] { return import_network(path, file, cut, &files_read, leaves_weights ? &files : nullptr); });
    if (dla::is_loadable(network)) in_context(path, [&] { cut.require_none(); });
    return {std::move(network)};
  }
  in_context(path, [&] { cut.require_none(); });
  const auto make_tensor = [&](const TensorType& type, Bytes elements) {
    const auto left = leaves_weights
                          ? files.leave_in(model_file_at(path), elements.data() - file.data(), type, elements)
                          : std::nullopt;
    return left ? *left : Tensor::from_bytes(type, elements);
  };
  return in_context(path, [&] { return decode_engine(file, make_tensor); });
}

void check_names(const Network& network, const PlanOptions& options) {
  for (const auto& [name, shape] : options.shapes) {
    if (std::ranges::count(network.inputs, name, &Port::name) > 0) continue;
    std::string names;
    for (const Port& input : network.inputs) names += text("{}\"{}\"", names.empty() ? "" : ", ", input.name);
    fail("there is no input \"{}\"; the inputs are {}", name, names);
  }
}

void require_known(const Network& network, const std::vector<Shape>& shapes) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (std::ranges::count(shapes[i], kUnknownDim) == 0) continue;
    const Port& input = network.inputs[i];
    fail("input \"{0}\" is {1}: give its size with --shape {0}=...", input.name, to_string(input.type));
  }
}

/// The batch that is wanted of a network which was exported for a single item; else 0.
int64_t forced_batch(const Network& network, const std::vector<Shape>& shapes) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Shape& declared = network.inputs[i].type.shape;
    if (declared.empty() || declared[0] != 1 || shapes[i].empty() || shapes[i][0] != shapes[0][0]) return 0;
  }
  return !shapes.empty() && shapes[0][0] > 1 ? shapes[0][0] : 0;
}

bool has_layer(const Network& network, const std::string& pattern, std::string Layer::* field = &Layer::name) {
  for (const Layer& layer : network.layers) {
    if (name_matches(pattern, layer.*field)) return true;
    for (const auto& [name, attribute] : layer.attributes) {
      const auto* subgraph = std::get_if<std::shared_ptr<const Network>>(&attribute);
      if (subgraph && has_layer(**subgraph, pattern, field)) return true;
    }
  }
  return false;
}

/// The graph of the first segment. If others follow, that segment is left in `segment`.
Graph specialise_for(const Network& network, std::vector<Shape> shapes, std::vector<std::string> f32_layers,
                     const std::vector<std::string>& widened_layers, int64_t stacked_items, Doubling doubling,
                     std::shared_ptr<const Segment>& segment) {
  require_known(network, shapes);
  for (const std::string& pattern : f32_layers) {
    if (!has_layer(network, pattern)) fail("no layer is named \"{}\"; `anyfer inspect` lists the names", pattern);
  }
  f32_layers.insert(f32_layers.end(), widened_layers.begin(), widened_layers.end());
  if (dla::is_loadable(network)) {
    if (stacked_items > 1) fail("a loadable takes only the batch that it was built for");
    return dla::graph_of(network, shapes);
  }
  const int64_t batch = forced_batch(network, shapes);
  if (batch == 0 && stacked_items == 1) {
    const auto first = std::make_shared<const Segment>(network, shapes);
    if (!first->is_last()) segment = first;
    keep_in_f32(first->graph(), f32_layers);
    return first->graph();
  }
  for (Shape& shape : shapes) {
    if (batch > 0) shape[0] = 1;
  }
  const Graph single = specialise(network, shapes);
  keep_in_f32(single, f32_layers);
  // First, as the reshapes of a batch would hide patterns from the passes.
  const Graph optimised = optimise(single, doubling);
  return batch > 0 ? rebatch(optimised, batch * stacked_items) : stack(optimised, stacked_items);
}

}  // namespace

Shape parse_dimensions(std::string_view dimensions) {
  Shape shape;
  for (const char* next = dimensions.begin();; ++next) {
    const auto [end, error] = std::from_chars(next, dimensions.end(), shape.emplace_back());
    if (error != std::errc{} || shape.back() < 1) return {};
    if (end == dimensions.end()) return shape;
    if (*end != 'x' && *end != 'X') return {};
    next = end;
  }
}

Model::Model(const std::string& path, const Cut& cut, Weights weights)
    : path_(path), engine_(load(path, cut, weights, files_)) {
  in_context(path_, [&] { check_operators(network()); });
}

Model::Model(std::string name, Bytes engine_file)
    : path_(std::move(name)), engine_(in_context(path_, [&] { return decode_engine(engine_file); })) {
  in_context(path_, [&] { check_operators(network()); });
}

Model::Model(std::string name, Network network) : path_(std::move(name)), engine_{std::move(network)} {
  in_context(path_, [&] { check_operators(engine_.network); });
}

size_t Model::count_quantised_layers() const {
  return std::ranges::count_if(network().layers, [](const Layer& layer) {
    return std::ranges::any_of(std::array{"*uantize*", "*QLinear*", "*Integer*"},
                               [&](const char* pattern) { return name_matches(pattern, layer.type); });
  });
}

bool Model::finds_unscaled_sums() const {
  return has_layer(network(), "*DynamicQuantize*", &Layer::type) || has_layer(network(), "*Integer*", &Layer::type);
}

std::vector<Shape> Model::input_shapes(const PlanOptions& options) const {
  in_context(path_, [&] { check_names(network(), options); });
  std::vector<Shape> shapes;
  for (const auto& [name, declared] : network().inputs) {
    const auto& given = options.shapes.contains(name) ? options.shapes : engine_.defaults.shapes;
    Shape& shape = shapes.emplace_back(given.contains(name) ? given.at(name) : declared.shape);
    if (!shape.empty() && (options.batch > 0 || shape[0] == kUnknownDim))
      shape[0] = std::max<int64_t>(options.batch, 1);
  }
  return shapes;
}

Graph Model::graph(const PlanOptions& options, Doubling doubling) const {
  const std::vector<Shape> shapes = input_shapes(options);
  std::shared_ptr<const Segment> segment;
  return in_context(path_, [&] {
    return specialise_for(network(), shapes, f32_layers(options), {}, options.stacked_items, doubling, segment);
  });
}

SegmentPlan Model::plan_first_segment(const std::shared_ptr<Device>& device, const PlanOptions& options) {
  dla::check_pairing(path_, network(), device->info(), options.precision);
  PlanKey key{device.get(),
              input_shapes(options),
              options.precision,
              f32_layers(options),
              widened_layers(*device, options),
              options.tune.has_value(),
              options.stacked_items};
  SegmentPlan first{find_in_use(key)};
  if (first.plan) return first;

  in_context(path_, [&] {
    Graph graph = specialise_for(network(), key.shapes, key.f32_layers, key.widened_layers, key.stacked_items,
                                 doubling_on(*device, precision_on(*device, options)), first.segment);
    first.plan = planner(device, options).plan(options.tune ? graph : std::exchange(graph, {}));
    if (!options.tune) return;
    const Stopwatch stopwatch;
    add_timings(tune(*first.plan, timings(), *options.tune));
    TuneOptions rest = *options.tune;
    rest.seconds -= stopwatch.elapsed() / 1000;
    if (first.plan->had_regions() && rest.seconds > 0) {
      const Planner usual = planner(device, options);
      add_timings(tune(ExecutionPlan(graph, usual.weights, usual.precision, choose_other_regions), timings(), rest));
    }
    first.plan = planner(device, options).plan(graph);
  });
  if (first.segment) return first;  // Planning its successors writes to its nodes, so threads must not share it.
  const std::scoped_lock lock(mutex_);
  std::erase_if(plans_, [](const auto& entry) { return entry.second.expired(); });
  plans_.emplace_back(std::move(key), first.plan);
  return first;
}

std::optional<Precision> Model::precision_on(const Device& device, const PlanOptions& options) const {
  std::optional<Precision> precision = options.precision;
  const std::optional<Precision> compiled_for = engine_.defaults.precision;
  if (!precision && std::ranges::count(device.precisions(), compiled_for) > 0) precision = compiled_for;
  if (!precision && has_unscaled_sums_) precision = Precision::f32;
  return precision;
}

Planner Model::planner(const std::shared_ptr<Device>& device, const PlanOptions& options) {
  std::vector<std::string> layers = widened_layers(*device, options);
  std::ranges::copy(f32_layers(options), std::back_inserter(layers));
  return {weights_on(device), precision_on(*device, options), std::move(layers), timings()};
}

void Model::widen(const std::vector<std::string>& layers) {
  const std::scoped_lock lock(mutex_);
  widened_layers_.insert(layers.begin(), layers.end());
}

std::vector<std::string> Model::widened_layers(const Device& device, const PlanOptions& options) const {
  if (precision_on(device, options)) return {};
  const std::scoped_lock lock(mutex_);
  return {widened_layers_.begin(), widened_layers_.end()};
}

void Model::say_once(const std::string& topic, const std::string& line) {
  {
    const std::scoped_lock lock(mutex_);
    if (!said_topics_.insert(topic).second) return;
  }
  const std::string notice = on_one_line(text("{}: {}", path_, line));
  if (notify_) return notify_(notice);
  std::fprintf(stderr, "anyfer: %s\n", notice.c_str());
}

std::vector<std::byte> Model::serialise(const PlanOptions& options, std::map<std::string, std::string> metadata) const {
  if (dla::is_loadable(network()))
    fail("{}: an engine file runs on any device, so it cannot hold a DLA loadable", path_);
  EngineDefaults defaults{{}, options.precision ? options.precision : engine_.defaults.precision, f32_layers(options)};
  const std::vector<Shape> shapes = input_shapes(options);
  for (size_t i = 0; i < shapes.size(); ++i) defaults.shapes[network().inputs[i].name] = shapes[i];
  Network stored = network();
  stored.metadata.swap(metadata);
  stored.metadata.merge(metadata);
  return in_context(path_, [&] { return encode_engine(stored, defaults, timings()); });
}

const std::vector<std::string>& Model::f32_layers(const PlanOptions& options) const {
  return options.f32_layers.empty() ? engine_.defaults.f32_layers : options.f32_layers;
}

std::shared_ptr<WeightStore> Model::weights_on(const std::shared_ptr<Device>& device) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<WeightStore> weights = weights_[device.get()].lock();
  if (!weights) weights_[device.get()] = weights = std::make_shared<WeightStore>(device);
  return weights;
}

std::shared_ptr<ArenaPool> Model::arenas_on(const std::shared_ptr<Device>& device) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<ArenaPool> arenas = arenas_[device.get()].lock();
  if (!arenas) arenas_[device.get()] = arenas = std::make_shared<ArenaPool>(device);
  return arenas;
}

void Model::add_timings(const Timings& measured) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [problem, times] : measured) engine_.timings[problem] = times;
}

Timings Model::timings() const {
  const std::scoped_lock lock(mutex_);
  return engine_.timings;
}

std::shared_ptr<const ExecutionPlan> Model::find_in_use(const PlanKey& key) {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(plans_, [&](const auto& entry) { return entry.first == key && !entry.second.expired(); });
  return found == plans_.end() ? nullptr : found->second.lock();
}

}  // namespace anyfer
