#include "runtime/stage_maker.hpp"

#include "core/error.hpp"
#include "runtime/graph_key.hpp"

namespace anyfer {
namespace {

/// About what a plan costs, in the unit of CountPadding::affordable_waste. A GPU does the same work far sooner.
constexpr double kHostPlanWork = 1e6, kDevicePlanWork = 3e8;
constexpr size_t kBytesOfANode = 1024;

size_t depth_of(const SegmentStage* stage) {
  size_t depth = 0;
  for (; stage; stage = stage->previous) ++depth;
  return depth;
}

}  // namespace

const std::vector<bool>& StageMaker::note_lengths(const std::string& name, const std::vector<int64_t>& lengths) {
  History& history = histories_[name];
  if (history.first.size() != lengths.size()) history = {lengths, std::vector<bool>(lengths.size())};
  for (size_t i = 0; i < lengths.size(); ++i) history.varies[i] = history.varies[i] || lengths[i] != history.first[i];
  return history.varies;
}

std::unique_ptr<SegmentStage> StageMaker::make_after(const SegmentStage& previous, const TensorsByName& known,
                                                     const Planner& planner) {
  Device& device = *planner.weights->device();
  const auto segment = std::make_shared<const Segment>(*previous.segment, known);
  CountPadding padding{.counts = previous.counts,
                       .has_dense_outputs = segment->is_last(),
                       .affordable_waste = device.info().id == "cpu" ? kHostPlanWork : kDevicePlanWork};
  for (const std::string& name : previous.segment->deciding()) {
    const Tensor& numbers = known.at(name);
    if (is_float(numbers.dtype()) || numbers.count() > kMaxRank) continue;
    const std::vector<int64_t> lengths = numbers.to_ints();
    const std::vector<bool>& varies = note_lengths(name + " as lengths", lengths);
    for (size_t i = 0; i < lengths.size(); ++i) {
      if (varies[i] && lengths[i] > 1 && lengths[i] < kMaxElements) padding.counts.insert(lengths[i]);
    }
  }
  std::vector<Port> results;
  for (const HostStep& step : previous.segment->host_steps()) {
    for (const std::string& name : step.outputs()) {
      constexpr size_t kMostPaddedBytes = size_t{16} << 20;
      TensorType type = known.at(name).type();
      const std::vector<bool>& varies = note_lengths(name, type.shape);
      if (type.count() == 0) continue;
      for (int axis = 0; axis < type.rank(); ++axis) {
        if (!varies[axis] || type.shape[axis] == 1 || type.bytes() > kMostPaddedBytes) continue;
        padding.counts.insert(type.shape[axis]);
        type.shape[axis] = capacity_for(type.shape[axis]);
      }
      results.push_back({name, type});
    }
  }
  for (const NamedValue& input : segment->graph().inputs) {
    const auto result = std::ranges::find(results, input.name, &Port::name);
    padding.input_shapes.push_back((result != results.end() ? result->type : previous.find(input.name).type).shape);
  }
  PaddedGraph padded = padding.counts.empty() ? PaddedGraph{segment->graph()} : pad_counts(segment->graph(), padding);

  // The depth keeps two stages of one run from sharing their outputs.
  std::string key = padding.counts.empty() ? "" : key_of(padded.graph).value_or("");
  if (!key.empty()) {
    key += std::to_string(depth_of(&previous));
    for (const Port& result : results) key += to_string(result.type);
  }
  auto found = key.empty() ? programs_.end() : programs_.find(key);
  if (found == programs_.end()) {
    const auto program = std::make_shared<SegmentProgram>(padded.graph, planner.plan(padded.graph), arenas_,
                                                          Execution::Ports::own_outputs);
    for (const Port& result : results) program->uploads.push_back(device.allocate(result.type.bytes()));
    for (const Tensor& table : padded.tables) program->uploads.push_back(device.allocate(table.type().bytes()));
    found = programs_.emplace(std::move(key), program);
  }

  auto stage = std::make_unique<SegmentStage>(segment, found->second, &previous);
  for (size_t i = 0; i < results.size(); ++i) {
    stage->host_results.push_back(results[i]);
    stage->tensors[results[i].name] = {{stage->program->uploads[i].get()}, results[i].type};
  }
  const std::vector<Port>& outputs = stage->execution().plan().outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    stage->tensors[outputs[i].name] = {stage->execution().output_address(i), outputs[i].type};
    stage->outputs.push_back({outputs[i].name, segment->graph().outputs[i].value.type()});
  }
  stage->own_bytes = sorted_values(segment->graph()).size() * kBytesOfANode;
  for (const Tensor& table : padded.tables) stage->own_bytes += table.type().bytes();
  stage->tables = std::move(padded.tables);
  stage->counts = std::move(padded.counts);
  return stage;
}

size_t StageMaker::bytes(CountedBuffers& counted) const {
  size_t sum = 0;
  for (const auto& [key, program] : programs_) sum += key.size() + program->bytes(counted);
  return sum;
}

void StageMaker::forget_unused() {
  std::erase_if(programs_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

}  // namespace anyfer
