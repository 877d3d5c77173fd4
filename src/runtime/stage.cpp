#include "runtime/stage.hpp"

#include "runtime/runner.hpp"

namespace anyfer {

size_t SegmentProgram::bytes(CountedBuffers& counted) const {
  constexpr size_t kDriverBytes = size_t{1} << 20;  // What a stream and a recording may take in a GPU's driver.
  const ExecutionPlan& plan = execution.plan();
  size_t sum = plan.own_bytes() + execution.held_bytes() + (plan.device().info().id == "cpu" ? 0 : kDriverBytes);
  sum += plan.weight_bytes(counted);
  for (const auto& buffer : uploads) sum += buffer->size();
  return sum;
}

SegmentStage::SegmentStage(std::shared_ptr<const Segment> segment, std::shared_ptr<SegmentProgram> program,
                           const SegmentStage* previous)
    : segment(std::move(segment)), program(std::move(program)), previous(previous) {}

SegmentStage::~SegmentStage() {
  if (program->user == this) program->user = nullptr;
}

const StoredTensor& SegmentStage::find(const std::string& name) const {
  const SegmentStage* stage = this;
  while (!stage->tensors.contains(name)) stage = stage->previous;
  return stage->tensors.at(name);
}

void SegmentStage::load(const TensorsByName& known, Stream& stream) const {
  auto upload = program->uploads.begin();
  for (const auto& [name, type] : host_results) {
    const Tensor padded = padded_to(known.at(name), type.shape);
    stream.upload({(upload++)->get()}, padded.bytes());
  }
  if (program->user == this) return;
  program->user = nullptr;
  const std::vector<Port>& inputs = execution().plan().inputs();
  const size_t first_table = inputs.size() - tables.size();
  for (size_t i = 0; i < first_table; ++i) {
    const auto result = std::ranges::find(host_results, inputs[i].name, &Port::name);
    execution().bind_input(i, result == host_results.end()
                                  ? previous->find(inputs[i].name).address
                                  : Address{program->uploads[result - host_results.begin()].get()});
  }
  for (size_t i = 0; i < tables.size(); ++i, ++upload) {
    execution().bind_input(first_table + i, {upload->get()});
    execution().stream().queue_upload({upload->get()}, tables[i].bytes());
  }
  program->user = this;
}

size_t SegmentStage::bytes() const {
  size_t sum = own_bytes;
  for (const Body& body : bodies) sum += body.runner->held_bytes();
  for (const auto& [key, stage] : next) sum += key.size() + stage->bytes();
  return sum;
}

}  // namespace anyfer
