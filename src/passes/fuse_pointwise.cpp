#include <algorithm>

#include "graph/builder.hpp"
#include "passes/optimise.hpp"
#include "passes/origins.hpp"
#include "passes/rewrite.hpp"

namespace anyfer {
namespace {

/// Collects one program from several. Scalar constants become literals, and an input that is read twice is listed once.
class ProgramWriter {
 public:
  ProgramWriter() {
    inputs_.reserve(Pointwise::kMaxInputs);
    program_.reserve(Pointwise::kMaxInstructions);
  }

  /// Adds the program of a Pointwise node, with that of `inlined` in place of that input. Returns its result's slot.
  int write(const Value& value, const Value& inlined = {}) {
    SmallVector<int, Pointwise::kMaxInputs + Pointwise::kMaxInstructions> slots;
    int inlined_slot = -1;
    for (const Value& input : value->inputs) {
      if (input == inlined && inlined_slot < 0) inlined_slot = write(input);
      slots.push_back(input == inlined ? inlined_slot : read(input));
    }
    for (Instruction instruction : value.as<Pointwise>()->program) {
      for (int i = 0; i < arity(instruction.op); ++i) instruction.operands[i] = slots[instruction.operands[i]];
      slots.push_back(append(instruction));
    }
    return slots.back();
  }

  /// Empty if the program passes a limit, or if a literal stood for a constant that gave the shape its rank.
  Value finish(const Shape& shape) {
    if (inputs_.empty() || inputs_.size() > Pointwise::kMaxInputs || program_.size() > Pointwise::kMaxInstructions) {
      return {};
    }
    for (Instruction& instruction : program_) {
      for (uint8_t& slot : instruction.operands) {
        if (slot >= kFirstResult) slot = slot - kFirstResult + inputs_.size();
      }
    }
    const Value value = make_node(Pointwise{std::move(program_)}, std::move(inputs_));
    return value.shape() == shape ? value : Value();
  }

 private:
  static constexpr int kFirstResult = 64;  // Results are numbered from here until the number of inputs is known.

  int append(const Instruction& instruction) {
    program_.push_back(instruction);
    return kFirstResult + static_cast<int>(program_.size()) - 1;
  }

  int read(const Value& input) {
    if (const auto number = scalar_of(input)) return append({.op = ScalarOp::literal, .literal = *number});
    if (std::ranges::count(inputs_, input) == 0) inputs_.push_back(input);
    return static_cast<int>(std::ranges::find(inputs_, input) - inputs_.begin());
  }

  std::vector<Value> inputs_;
  std::vector<Instruction> program_;
};

/// Whether computing it again costs less than a trip through memory.
bool is_cheap(const Pointwise& op) {
  using enum ScalarOp;
  return op.program.size() <= 2 && std::ranges::all_of(op.program, [](const Instruction& instruction) {
           const ScalarOp kind = instruction.op;
           return kind == literal || kind == neg || kind == add || kind == sub || kind == mul;
         });
}

// g(f(x), y) -> one program, where f is needed nowhere else or is cheap
Value inline_producer(const Value& value, const Uses& uses) {
  if (!value.as<Pointwise>()) return {};
  for (const Value& input : value->inputs) {
    const auto* producer = input.as<Pointwise>();
    if (!producer) continue;
    constexpr int64_t kFewElements = 1 << 13;  // A step of its own would cost more than repeating it for these.
    if (input.type().count() != value.type().count() && (value.type().count() > kFewElements || !is_cheap(*producer)))
      continue;
    if (uses.of(input) > std::ranges::count(value->inputs, input) && !is_cheap(*producer)) continue;
    ProgramWriter writer;
    writer.write(value, input);
    if (Value fused = writer.finish(value.shape())) return fused;
  }
  return {};
}

/// An operand of an elementwise step on `merged`, with the axes that this Reshape of two into one has merged split
/// again.
Value split_like(const Value& operand, const Value& merged, int axis) {
  const int own_axis = axis - (merged.rank() - operand.rank());
  if (own_axis < 0) return operand;
  Shape shape = operand.shape();
  const int64_t outer = shape[own_axis] == 1 ? 1 : merged->inputs[0].shape()[axis];
  shape[own_axis] /= outer;
  shape.insert(shape.begin() + own_axis, outer);
  return reshape(operand, shape);
}

// g(reshape(f(x)), y) -> reshape(one program), where the reshape merges two axes, as after a GroupNorm
Value inline_through_reshape(const Value& value, const Uses& uses) {
  if (!value.as<Pointwise>()) return {};
  for (const Value& input : value->inputs) {
    if (!input.as<Reshape>() || input.shape() != value.shape()) continue;
    const Value& producer = input->inputs[0];
    if (!producer.as<Pointwise>() || producer.rank() != value.rank() + 1 || !uses.is_sole(producer) ||
        uses.of(input) > std::ranges::count(value->inputs, input)) {
      continue;
    }
    const int axis =
        static_cast<int>(std::ranges::mismatch(value.shape(), producer.shape()).in1 - value.shape().begin());
    if (axis == value.rank() || value.shape()[axis] != producer.shape()[axis] * producer.shape()[axis + 1] ||
        split_like(input, input, axis) != producer)
      continue;
    std::vector<Value> operands = value->inputs;
    for (Value& operand : operands) operand = split_like(operand, input, axis);
    ProgramWriter writer;
    writer.write(make_node(value->op, operands), producer);
    if (const Value fused = writer.finish(producer.shape())) return reshape(fused, value.shape());
  }
  return {};
}

// f(x, scalar constant) -> a program with a literal
Value inline_scalars(const Value& value, const Uses&) {
  const auto is_scalar = [](const Value& input) { return scalar_of(input).has_value(); };
  if (!value.as<Pointwise>() || std::ranges::none_of(value->inputs, is_scalar)) return {};
  ProgramWriter writer;
  writer.write(value);
  return writer.finish(value.shape());
}

// sum(f(x)) over a few large slices, as in split attention -> f(x[0]) + f(x[1]) + ..., and likewise a maximum
Value combine_slices(const Value& value, const Uses& uses) {
  constexpr int64_t kMostSlices = 4, kFewestElements = 1 << 14;
  const auto* op = value.as<Reduce>();
  if (!op || (op->kind != Reduce::Kind::sum && op->kind != Reduce::Kind::max) || value.type().count() < kFewestElements)
    return {};
  const ScalarOp join = op->kind == Reduce::Kind::sum ? ScalarOp::add : ScalarOp::max;
  const Value& terms = value->inputs[0];
  const int64_t count = terms.shape()[op->axis];
  if (count > kMostSlices || op->axis == value.rank() - 1) return {};
  const bool is_program = terms.as<Pointwise>() && uses.is_sole(terms);
  Value whole;
  for (int64_t i = 0; i < count; ++i) {
    std::vector<Value> operands = is_program ? terms->inputs : std::vector{terms};
    for (Value& operand : operands) operand = slice_operand(operand, value.rank(), op->axis, i, 1);
    const Value term = is_program ? make_node(terms->op, operands) : operands[0];
    whole = whole ? pointwise(join, {whole, term}) : term;
  }
  return whole;
}

// g(concat(f1(x), f2(y)), c) -> concat(g(f1(x), c1), g(f2(y), c2)), which is one step shorter once the parts fuse
Value push_into_concat(const Value& value, const Uses& uses) {
  if (!value.as<Pointwise>()) return {};
  const auto varies = [](const Value& input) { return !input.constant(); };
  if (std::ranges::count_if(value->inputs, varies) != 1) return {};
  const Value joined = *std::ranges::find_if(value->inputs, varies);
  const auto* join = joined.as<Concat>();
  if (!join || !uses.is_sole(joined) || joined.shape() != value.shape()) return {};

  std::vector<Value> parts;
  int64_t start = 0;
  for (const Value& part : joined->inputs) {
    const int64_t length = part.shape()[join->axis];
    std::vector<Value> operands = value->inputs;
    for (Value& operand : operands) {
      operand = operand == joined ? part : slice_operand(operand, value.rank(), join->axis, start, length);
    }
    const Value pushed = make_node(value->op, operands);
    copy_origin(pushed, value);
    parts.push_back(inline_producer(pushed, uses));
    if (!parts.back()) return {};
    merge_origins(parts.back(), pushed);  // Or each part would claim the others' layers too.
    start += length;
  }
  return concat(parts, join->axis);
}

}  // namespace

Graph fuse_pointwise(Graph graph) {
  return rewrite(std::move(graph),
                 {inline_producer, inline_through_reshape, inline_scalars, combine_slices, push_into_concat});
}

}  // namespace anyfer
