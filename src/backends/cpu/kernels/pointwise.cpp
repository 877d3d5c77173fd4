// Pointwise programs are interpreted a block at a time: each slot is an array in scratch memory, so that deciding what
// an instruction does costs nothing beside doing it.

#include <bit>
#include <type_traits>

#include "backends/cpu/kernels/tiling.hpp"

namespace anyfer::cpu {
namespace {

constexpr int64_t kBlockSize = BlockGrid::kBlockSize;
constexpr int kMostSlots = Pointwise::kMaxInputs + Pointwise::kMaxInstructions;

/// View 0 of the grid is the output, and the inputs follow.
BlockGrid grid_of(const Step& step, const Target& target, double cycles) {
  std::vector<View> views;
  views.reserve(step.inputs.size() + 1);
  views.push_back(step.output.view);
  for (const Operand& input : step.inputs) views.push_back(input.view);
  return {std::move(views), target, cycles};
}

/// The slots that a program fills, in all.
double slot_elements(const Step& step) {
  return element_count(step.output.shape()) * (step.inputs.size() + step.as<Pointwise>()->program.size() + 1.0);
}

/// Calls visit(element, its index in a slot) for a block's part of an operand.
template <class T, class Visit>
void for_each_element(Matrix<T> part, Block block, const Visit& visit) {
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t column = 0; column < block.columns; ++column)
      visit(*part.at(row, column), row * block.columns + column);
  }
}

/// Of floats or of bytes.
class Copy final : public TaskKernel {
 public:
  static double cycles(const Step& step, const Routines& simd) { return slot_elements(step) / simd.lanes; }

  Copy(const Step& step, const Target& target, WeightStore&)
      : simd_(target.simd), grid_(grid_of(step, target, cycles(step, simd_))), has_bytes_(is_byte(step.output.dtype)) {}

  int64_t task_count() const override { return grid_.task_count(); }

  void run(int64_t task, const TaskMemory& memory) const override {
    grid_.for_each_block(task, [&](const Block& block) {
      if (has_bytes_) {
        return copy_bytes(grid_.part(1, reinterpret_cast<const uint8_t*>(memory.inputs[0]), block),
                          grid_.part(0, reinterpret_cast<uint8_t*>(memory.output), block), block);
      }
      simd_.copy(grid_.part(1, memory.floats(0), block), grid_.part(0, memory.output_floats(), block), block.rows,
                 block.columns);
    });
  }

 private:
  const Routines& simd_;
  BlockGrid grid_;
  bool has_bytes_;
};

/// How the elements of a slot differ. Those that repeat are computed once for many blocks.
enum class Variation : uint8_t { none, by_column, any };

/// Runs a program on slots of `Machine::Value`. The machine loads, computes and stores them.
template <class Machine>
class Interpreter final : public TaskKernel {
 public:
  using Value = Machine::Value;

  Interpreter(const Step& step, const Target& target, WeightStore&)
      : machine_{target.simd},
        grid_(grid_of(step, target, Machine::cycles(step, target.simd))),
        program_(step.as<Pointwise>()->program),
        output_type_(step.output.dtype) {
    for (const Operand& input : step.inputs) {
      input_types_.push_back(input.dtype);
      const bool is_uniform = input.view == View{input.shape(), Strides(input.shape().size()), input.view.offset};
      variations_.push_back(is_uniform                                ? Variation::none
                            : grid_.repeats_rows(input_types_.size()) ? Variation::by_column
                                                                      : Variation::any);
    }
    for (const Instruction& instruction : program_) {
      Variation most = Variation::none;
      for (int i = 0; i < arity(instruction.op); ++i) most = std::max(most, variations_[instruction.operands[i]]);
      variations_.push_back(most);
    }
    variations_.back() = Variation::any;  // It may be computed straight into the output.
    choose_places();
  }

  int64_t task_count() const override { return grid_.task_count(); }
  int64_t scratch_floats() const override {
    return (input_types_.size() + program_.size()) * kBlockSize * sizeof(Value) / sizeof(float);
  }

  void run(int64_t task, const TaskMemory& memory) const override {
    const auto own = [&](size_t slot) { return reinterpret_cast<Value*>(memory.scratch) + places_[slot] * kBlockSize; };
    const size_t last = variations_.size() - 1;
    const Value* slots[kMostSlots];
    for (size_t slot = 0; slot <= last; ++slot) slots[slot] = own(slot);
    // Earlier blocks have left so many elements in each slot of one number, and that block in each slot of one row.
    int64_t filled = 0;
    Block repeated{};
    grid_.for_each_block(task, [&](const Block& block) {
      const bool has_rows =
          repeated.index == block.index && repeated.column == block.column && repeated.rows >= block.rows;
      const auto is_ready = [&](size_t slot) {
        return variations_[slot] == Variation::none ? filled >= block.size()
                                                    : variations_[slot] == Variation::by_column && has_rows;
      };
      size_t slot = 0;
      for (; slot < input_types_.size(); ++slot) {
        if (is_ready(slot)) continue;
        visit_element_type(input_types_[slot], [&]<class T>(T) {
          const Matrix<const T> part = grid_.part(slot + 1, reinterpret_cast<const T*>(memory.inputs[slot]), block);
          const Value* const lying = as_slot(part, block);
          if (!lying) machine_.load(part, block, own(slot));
          slots[slot] = lying ? lying : own(slot);
        });
      }
      visit_element_type(output_type_, [&]<class T>(T) {
        const Matrix<T> part = grid_.part(0, reinterpret_cast<T*>(memory.output), block);
        auto* const lying = const_cast<Value*>(as_slot(part.read_only(), block));
        for (const Instruction& instruction : program_) {
          const auto& [a, b, c] = instruction.operands;
          Value* const result = slot == last && lying ? lying : own(slot);
          if (!is_ready(slot++)) machine_.compute(instruction, slots[a], slots[b], slots[c], result, block.size());
        }
        if (!lying) machine_.store(own(last), block, part);
      });
      filled = std::max(filled, block.size());
      if (!has_rows) repeated = block;
    });
  }

 private:
  /// A result takes the place of one that is no longer needed, so that a long program stays in the first-level cache.
  /// Slots that are kept from block to block neither give nor take a place.
  void choose_places() {
    const size_t inputs = input_types_.size();
    SmallVector<uint8_t, kMostSlots> last_readers(variations_.size()), free;
    for (size_t slot = 0; slot < variations_.size(); ++slot) {
      places_.push_back(slot);
      for (const uint8_t operand : operands_of(slot)) last_readers[operand] = slot;
    }
    for (size_t slot = inputs; slot < variations_.size(); ++slot) {
      if (variations_[slot] != Variation::any) continue;
      for (const uint8_t operand : operands_of(slot)) {
        if (operand < inputs || variations_[operand] != Variation::any || last_readers[operand] != slot) continue;
        last_readers[operand] = 0;  // It may be read twice.
        free.push_back(places_[operand]);
      }
      if (free.empty()) continue;
      places_[slot] = free.back();
      free.pop_back();
    }
  }

  std::span<const uint8_t> operands_of(size_t slot) const {
    if (slot < input_types_.size()) return {};
    const Instruction& instruction = program_[slot - input_types_.size()];
    return {instruction.operands, static_cast<size_t>(arity(instruction.op))};
  }

  /// The block's part of an operand, if it can serve as a slot where it lies: one run of whole vectors.
  template <class T>
  static const Value* as_slot(Matrix<const T> part, const Block& block) {
    if constexpr (std::is_same_v<T, Value>) {
      const bool is_run = part.column_stride == 1 && (block.rows == 1 || part.row_stride == block.columns);
      if (is_run && block.size() % kMaxLanes == 0) return part.data;
    }
    return nullptr;
  }

  Machine machine_;
  BlockGrid grid_;
  std::vector<Instruction> program_;
  SmallVector<DType, Pointwise::kMaxInputs> input_types_;
  SmallVector<Variation, kMostSlots> variations_;  ///< For each slot.
  SmallVector<uint8_t, kMostSlots> places_;        ///< Likewise: its block of the scratch memory.
  DType output_type_;
};

template <class T>
constexpr bool kIsByte = std::is_same_v<T, uint8_t> || std::is_same_v<T, int8_t>;

/// Whether all that it computes is floats, though it may begin with casts of inputs from bytes and end with one to
/// bytes.
bool computes_floats(const Step& step) {
  const std::vector<Instruction>& program = step.as<Pointwise>()->program;
  return std::ranges::all_of(program, [&](const Instruction& instruction) {
    const bool is_cast = instruction.op == ScalarOp::cast;
    if (is_cast && is_byte(instruction.from)) return is_float(instruction.to);
    if (is_cast && is_byte(instruction.to)) return is_float(instruction.from) && &instruction == &program.back();
    return is_float(instruction.from) && is_float(instruction.to) && instruction.op != ScalarOp::select;
  });
}

/// Vectors of floats.
struct FloatMachine {
  using Value = float;
  const Routines& simd;

  static double cycles(const Step& step, const Routines& simd) { return 3 * slot_elements(step) / simd.lanes; }

  template <class T>
  void load(Matrix<const T> from, const Block& block, float* slot) const {
    if constexpr (std::is_same_v<T, float>) {
      simd.copy(from, {slot, block.columns, 1}, block.rows, block.columns);
    } else if constexpr (std::is_same_v<T, Half>) {
      alignas(64) uint16_t halves[kBlockSize];
      for_each_element(from, block, [&](const Half& value, int64_t i) { halves[i] = std::bit_cast<uint16_t>(value); });
      simd.widen(halves, slot, block.size());
    } else if constexpr (kIsByte<T>) {
      alignas(64) uint8_t bytes[kBlockSize];
      copy_bytes({reinterpret_cast<const uint8_t*>(from.data), from.row_stride, from.column_stride},
                 {bytes, block.columns, 1}, block);
      simd.widen_bytes(bytes, std::is_signed_v<T>, slot, block.size());
    } else if constexpr (std::is_same_v<T, double>) {
      for_each_element(from, block, [&](double value, int64_t i) { slot[i] = static_cast<float>(value); });
    }
  }

  void compute(const Instruction& instruction, const float* a, const float* b, const float*, float* result,
               int64_t count) const {
    simd.apply(instruction, a, b, result, count);
  }

  template <class T>
  void store(const float* slot, const Block& block, Matrix<T> to) const {
    if constexpr (std::is_same_v<T, float>) {
      simd.copy({slot, block.columns, 1}, to, block.rows, block.columns);
    } else if constexpr (std::is_same_v<T, Half>) {
      alignas(64) uint16_t halves[kBlockSize];
      simd.narrow(slot, halves, block.size());
      for_each_element(to, block, [&](Half& value, int64_t i) { value = std::bit_cast<Half>(halves[i]); });
    } else if constexpr (kIsByte<T>) {
      alignas(64) uint8_t bytes[kBlockSize];
      simd.narrow_to_bytes(slot, bytes, block.size());
      copy_bytes({bytes, block.columns, 1}, {reinterpret_cast<uint8_t*>(to.data), to.row_stride, to.column_stride},
                 block);
    } else if constexpr (std::is_same_v<T, double>) {
      for_each_element(to, block, [&](double& value, int64_t i) { value = slot[i]; });
    }
  }
};

/// One element at a time, of any type.
struct ScalarMachine {
  using Value = Scalar;
  const Routines& simd;

  static double cycles(const Step& step, const Routines&) { return 4 * slot_elements(step); }

  template <class T>
  static void load(Matrix<const T> from, const Block& block, Scalar* slot) {
    for_each_element(from, block, [&](T value, int64_t i) {
      slot[i] =
          std::is_integral_v<T> ? Scalar{.i = static_cast<int64_t>(value)} : Scalar{.f = static_cast<float>(value)};
    });
  }

  static void compute(Instruction instruction, const Scalar* a, const Scalar* b, const Scalar* c, Scalar* result,
                      int64_t count) {
    for (int64_t i = 0; i < count; ++i) result[i] = evaluate(instruction, a[i], b[i], c[i]);
  }

  template <class T>
  static void store(const Scalar* slot, const Block& block, Matrix<T> to) {
    for_each_element(to, block, [&](T& value, int64_t i) {
      value = std::is_integral_v<T> ? static_cast<T>(slot[i].i) : static_cast<T>(slot[i].f);
    });
  }
};

}  // namespace

std::optional<Offer> offer_copy(const Step& step, const Target& target) {
  const auto* op = step.as<Pointwise>();
  if (!op || !op->is_copy() || op->program[0].operands[0] != 0) return std::nullopt;
  if (step.inputs[0].dtype != step.output.dtype || (step.output.dtype != DType::f32 && !is_byte(step.output.dtype)))
    return std::nullopt;
  return offer_of<Copy>(Copy::cycles(step, target.simd), step, target);
}

std::optional<Offer> offer_float_program(const Step& step, const Target& target) {
  if (!step.as<Pointwise>() || !computes_floats(step)) return std::nullopt;
  return offer_of<Interpreter<FloatMachine>>(FloatMachine::cycles(step, target.simd), step, target);
}

std::optional<Offer> offer_scalar_program(const Step& step, const Target& target) {
  if (!step.as<Pointwise>()) return std::nullopt;
  return offer_of<Interpreter<ScalarMachine>>(ScalarMachine::cycles(step, target.simd), step, target);
}

}  // namespace anyfer::cpu
