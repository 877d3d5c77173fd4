#include "runtime/runner.hpp"

#include <algorithm>
#include <ranges>

#include "core/error.hpp"
#include "operators/segment.hpp"
#include "runtime/overflow.hpp"
#include "runtime/stage_maker.hpp"

namespace anyfer {
namespace {

/// Of the memory for later segments, beyond those of the last run. Planning for the CPU is quick.
constexpr size_t kMaxKeptHostBytes = size_t{16} << 20, kMaxKeptDeviceBytes = size_t{256} << 20;
/// For so many sets of shapes, the loops after a segment keep their bodies planned.
constexpr size_t kMaxKeptBodies = 8;

/// Planning anew takes long, so a runner first widens one step at a time, then all that overflow, and then every layer.
constexpr size_t kCarefulAttempts = 6, kMostAttempts = 10;

std::string describe_overflow(const ExecutionPlan& plan, size_t step) {
  return text("layer \"{}\" overflows f16, whose largest number is 65504", plan.schedule().steps[step].layer);
}

/// From axis `first` on.
bool has_open_sizes(const Network& network, int first) {
  return std::ranges::any_of(network.inputs, [&](const Port& input) {
    return std::ranges::count(input.type.shape | std::views::drop(first), kUnknownDim) > 0;
  });
}

}  // namespace

// NOLINTNEXTLINE(modernize-pass-by-value): every caller keeps its options.
Runner::Runner(Model& model, const std::shared_ptr<Device>& device, const PlanOptions& options, bool takes_turns,
               SegmentPlan first)
    : model_(model), device_(device), options_(options) {
  if (first.plan) planner_ = model_.planner(device_, options_);
  prepare_first_stage(first.plan ? std::move(first) : plan_first_segment(), takes_turns);
}

Runner::Runner(Runner& outer, std::shared_ptr<const Network> body, std::vector<TensorType> input_types)
    : model_(outer.model_),
      device_(outer.device_),
      options_(outer.options_),
      outer_(&outer),
      body_(std::move(body)),
      body_inputs_(std::move(input_types)) {
  prepare_first_stage(plan_first_segment(), false);
}

SegmentPlan Runner::plan_first_segment() {
  if (body_) {
    planner_ = model_.planner(device_, options_);
    const auto segment = std::make_shared<const Segment>(body_, body_inputs_);
    return {planner_.plan(segment->graph()), segment};
  }
  SegmentPlan first = model_.plan_first_segment(device_, options_);
  planner_ = model_.planner(device_, options_);  // Afterwards, so that it has the timings of that plan.
  return first;
}

void Runner::prepare_first_stage(SegmentPlan first, bool takes_turns) {
  auto& [plan, segment] = first;
  // Such a model may have a plan for every call.
  const bool lends_ports = takes_turns && !segment && has_open_sizes(model_.network(), 0);
  if (segment || lends_ports || (device_->info().id == "cpu" && has_open_sizes(model_.network(), 1)))
    arenas_ = model_.arenas_on(device_);
  const auto program =
      std::make_shared<SegmentProgram>(segment ? segment->graph() : Graph(), plan, arenas_,
                                       lends_ports ? Execution::Ports::in_arena : Execution::Ports::own);
  first_ = std::make_unique<SegmentStage>(std::move(segment), program);
  later_stages_ = std::make_unique<StageMaker>(arenas_);
  for (size_t i = 0; i < plan->inputs().size(); ++i)
    first_->tensors[plan->inputs()[i].name] = {program->execution.input_address(i), plan->inputs()[i].type};
  for (size_t i = 0; i < plan->outputs().size(); ++i)
    first_->tensors[plan->outputs()[i].name] = {program->execution.output_address(i), plan->outputs()[i].type};
  path_ = {first_.get()};
  if (!planner_.precision && !plan->steps_with_wide_weights().empty()) widen(*plan, plan->steps_with_wide_weights());
  bound_memory();
}

Runner::~Runner() = default;

const ExecutionPlan& Runner::plan() const { return first_->execution().plan(); }

bool Runner::is_segmented() const { return !first_->is_last(); }

void Runner::reserve_memory() { first_->execution().borrow_arena(); }

void Runner::set_input(size_t index, const Tensor& tensor) { first_->execution().set_input(index, tensor); }

void Runner::run() {
  settle_last_run(true);
  if (has_planned_) bound_memory();  // The last run failed.
  path_.resize(1);
  while (true) {
    SegmentStage& stage = *path_.back();
    stage.execution().forget_overflows();
    stage.execution().submit();
    stage.execution().wait();
    if (must_repeat()) continue;  // From the first stage, to which the path has shrunk.
    if (stage.is_last()) break;
    path_.push_back(outer_ ? &advance(stage) : in_context(model_.path(), [&] { return &advance(stage); }));
  }
  if (has_planned_) bound_memory();
}

void Runner::run(const std::vector<Tensor>& inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) set_input(index, inputs[index]);
  run();
}

void Runner::start(bool is_awaited) {
  if (is_segmented()) return run();
  settle_last_run(is_awaited);
  first_->execution().submit();
  // It keeps the arena of a run that nobody waits for.
  if (!is_awaited && arenas_) held_bytes_ = std::max<size_t>(held_bytes_, first_->execution().held_bytes());
}

void Runner::settle_last_run(bool is_next_awaited) {
  if (is_awaited_) {
    first_->execution().forget_overflows();
  } else {
    if (is_next_awaited) stream().synchronise();
    std::ignore = must_repeat();  // For such a run it throws instead.
  }
  is_awaited_ = is_next_awaited;
}

bool Runner::must_repeat() {
  Execution& execution = path_.back()->execution();
  const std::shared_ptr<const ExecutionPlan> ran = execution.shared_plan();
  if (is_awaited_) execution.release_arena();
  if (execution.overflowed_steps().empty() && ran->steps_with_wide_weights().empty()) return false;
  execution.wait();
  std::vector<size_t> steps = ran->steps_with_wide_weights();
  if (steps.empty()) {
    steps = execution.overflowed_steps();
    // The later ones may only have read the first one's infinities.
    if (replaced_plans_.size() < kCarefulAttempts) steps.resize(1);
  }
  execution.forget_overflows();
  widen(*ran, steps);
  if (is_awaited_) return true;
  fail("{}: {}, so the outputs of a run that was not waited for are wrong; later runs use f32 there", model_.path(),
       describe_overflow(*ran, steps[0]));
}

void Runner::widen(const ExecutionPlan& overflowed, std::span<const size_t> steps) {
  const std::string cause = describe_overflow(overflowed, steps[0]);
  if (planner_.precision || replaced_plans_.size() > kMostAttempts)
    fail("{}: {}; use --precision auto, which runs such layers in f32, or f32", model_.path(), cause);
  const bool gives_up = replaced_plans_.size() == kMostAttempts;
  model_.widen(gives_up ? std::vector<std::string>{"*"} : layers_around(overflowed.schedule(), steps));
  model_.say_once("overflow", cause + "; it runs in f32 from now on, as will any other that overflows");

  auto [plan, segment] = plan_first_segment();
  path_.resize(1);
  forget_other_paths();
  later_stages_->forget_unused();
  first_->bodies.clear();
  replaced_plans_.push_back(first_->execution().shared_plan());
  first_->execution().replace_plan(std::move(plan));
  if (segment) first_->program->graph = segment->graph();
  first_->segment = std::move(segment);
}

Stream& Runner::stream() const { return first_->execution().stream(); }

Address Runner::input_address(size_t index) const { return first_->execution().input_address(index); }

Address Runner::output_address(size_t index) const { return last_stage().execution().output_address(index); }

void Runner::bind_input(size_t index, Address address) { first_->execution().bind_input(index, address); }

void Runner::bind_output(size_t index, Address address) { first_->execution().bind_output(index, address); }

void Runner::unbind_input(size_t index) { first_->execution().unbind_input(index); }

void Runner::unbind_output(size_t index) { first_->execution().unbind_output(index); }

SegmentStage& Runner::advance(SegmentStage& stage) {
  TensorsByName known;
  for (const auto& [name, type] : stage.segment->fetched()) {
    Tensor& tensor = known[name] = Tensor(type.count() > 0 ? stage.find(name).type : type);
    if (tensor.count() > 0) stream().download(tensor.bytes(), stage.find(name).address);
    tensor = cropped_to(tensor, type.shape);
  }
  stage.segment->run_host_steps(
      known, [&](const Subgraph& body, InputTensors inputs) { return run_body(stage, body, inputs); });
  for (SegmentStage::Body& body : stage.bodies) body.inputs.clear();
  const std::string key = stage.segment->key_of(known);
  if (!stage.next.contains(key)) {
    stage.next.emplace(key, later_stages_->make_after(stage, known, planner_));
    has_planned_ = true;
  }
  SegmentStage& next = *stage.next.at(key);
  next.load(known, stream());
  return next;
}

std::vector<Tensor> Runner::run_body(SegmentStage& stage, const Subgraph& network, InputTensors inputs) {
  const Runner* root = this;
  while (root->outer_) root = root->outer_;
  if (root->is_interrupted_ && root->is_interrupted_()) fail("the run was interrupted");

  auto found = std::ranges::find_if(stage.bodies, [&](const SegmentStage::Body& body) {
    return body.runner->body_ == network &&
           std::ranges::equal(body.runner->body_inputs_, inputs, {}, {}, &Tensor::type);
  });
  if (found == stage.bodies.end()) {
    std::vector<TensorType> types;
    std::ranges::transform(inputs, std::back_inserter(types), &Tensor::type);
    found = stage.bodies.insert(stage.bodies.begin(), {std::unique_ptr<Runner>(new Runner(*this, network, types))});
    if (stage.bodies.size() > kMaxKeptBodies) stage.bodies.pop_back();
    has_planned_ = true;
  }
  stage.bodies.splice(stage.bodies.begin(), stage.bodies, found);
  auto& [runner, held] = *found;
  held.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].count() > 0 && !inputs[i].shares_elements_with(held[i])) runner->set_input(i, inputs[i]);
    held[i] = inputs[i];
  }
  runner->run();
  std::vector<Tensor> outputs(network->outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = runner->output(i);
  return outputs;
}

void Runner::forget_other_paths() {
  for (size_t i = 0; i < path_.size(); ++i) {
    const SegmentStage* kept = i + 1 < path_.size() ? path_[i + 1] : nullptr;
    std::erase_if(path_[i]->next, [&](const auto& entry) { return entry.second.get() != kept; });
  }
}

void Runner::bound_memory() {
  CountedBuffers weights;
  for (const SegmentStage* stage : path_) stage->execution().plan().weight_bytes(weights);
  const auto count = [&] {
    CountedBuffers counted = weights;
    return first_->program->bytes(counted) + first_->bytes() + later_stages_->bytes(counted);
  };
  const size_t allowance = device_->info().id == "cpu" ? kMaxKeptHostBytes : kMaxKeptDeviceBytes;
  held_bytes_ = count();
  if (held_bytes_ > path_bytes_ + allowance) {
    // The stages go first, as they are the quickest to make again.
    forget_other_paths();
    held_bytes_ = count();
    if (held_bytes_ > path_bytes_ + allowance * 3 / 4) {
      later_stages_->forget_unused();
      path_bytes_ = held_bytes_ = count();
    }
  }
  has_planned_ = false;
}

SegmentStage& Runner::last_stage() const {
  if (!path_.back()->is_last()) fail("{}: its outputs are not known before it has run", model_.path());
  return *path_.back();
}

const std::vector<Port>& Runner::outputs() const { return is_segmented() ? last_stage().outputs : plan().outputs(); }

void Runner::read_output(size_t index, Tensor& tensor) {
  if (tensor.type() != outputs().at(index).type) tensor = Tensor(outputs()[index].type);
  last_stage().execution().stream().download(tensor.bytes(), output_address(index));
}

Tensor Runner::output(size_t index) {
  Tensor tensor(outputs().at(index).type);
  read_output(index, tensor);
  return tensor;
}

std::vector<Runner::Placement> Runner::placement() const {
  std::vector<Placement> places;
  for (const SegmentStage* stage : path_) {
    places.push_back({stage->execution().shared_plan(), stage->segment ? &stage->program->graph : nullptr});
    if (stage->is_last()) break;
    for (const HostStep& step : stage->segment->host_steps()) places.back().host_layers.push_back(step.layer);
  }
  return places;
}

std::vector<Tensor> Runner::inputs_of(size_t segment) const {
  const Execution& request = path_.at(segment)->execution();
  std::vector<Tensor> inputs;
  for (const Port& port : request.plan().inputs()) {
    const Address address = request.input_address(inputs.size());
    stream().download(inputs.emplace_back(port.type).bytes(), address);
  }
  return inputs;
}

}  // namespace anyfer
