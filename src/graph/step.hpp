#pragma once

#include <array>
#include <string>
#include <vector>

#include "graph/primitive.hpp"

namespace anyfer {

/// f32 and f16 say how floats are stored between steps. With bf16 they are stored as f32, and a convolution may round
/// its input and weights to bf16. Sums, softmax and statistics are always computed in f32.
enum class Precision : uint8_t { f32, f16, bf16 };

inline const char* name_of(Precision precision) {
  return std::array{"f32", "f16", "bf16"}[static_cast<int>(precision)];
}

inline std::optional<Precision> precision_named(std::string_view name) {
  for (const Precision precision : {Precision::f32, Precision::f16, Precision::bf16}) {
    if (name == name_of(precision)) return precision;
  }
  return std::nullopt;
}

/// A tensor as a kernel sees it: a view into a storage, which is a block of device memory aligned to 64 bytes or more.
struct Operand {
  DType dtype = DType::f32;
  View view;
  int storage = 0;

  const Shape& shape() const { return view.shape; }
};

/// Some channels of one of a region's inputs, or of the output of one of its parts.
struct Piece {
  bool is_input = false;
  int index = 0;  ///< Of the input or the part.
  int64_t first_channel = 0, channels = 0;

  bool operator==(const Piece&) const = default;
};

/// One kernel's worth of work: a primitive with its operands laid out. A back end may rely on this:
/// - The primitive is none of Input, Constant, Concat, Dequantise and the views. No operand is empty, and the output
///   overlaps no input.
/// - Broadcasting is done, as strides of 0: the inputs of a Pointwise have the output's shape, and those of a MatMul,
///   an Attention or a Gather have its shape on the axes that broadcast. An Attention's bias has the scores' shape.
/// - The operands of a Conv or a Pool are channels-last: contiguous along axis 1, with any other strides that are not
///   negative. The input of a Conv with has_thin_input() is exempt. Other primitives get any strides.
/// - A Pointwise meets every element type. Other primitives' floats are f32, or f32 and f16 in any mix under
///   Precision::f16, except that a Gather's output has its data's type.
/// - A depthwise Conv must add its residual before it rounds its result, as passes/centre_images relies on that.
/// - Bytes also meet an integer Conv and a max Pool, and come from a Quantise.
///
/// A step with parts is a region: convolutions and pools that one kernel runs, and that a back end meets only in
/// Device::fuse. A Quantise may open it, and so may a copy that one convolution reads, whose input then keeps the
/// axes that it had. A Quantise, a Pointwise of one image, or an Expectation over an image seen as
/// [batch, sides, bins, height, width] may close it. Each part after the first reads an earlier one. The region's first
/// input is the first part's, and its outputs() cover what is read outside the region. There is a side output only
/// for the first of two parts whose results lie apart. The parts' other outputs have no memory.
///
/// A pair's two parts have no pieces: the second reads all that the first writes, in any shape. See pair_from.
struct Step {
  Primitive op;
  std::vector<Operand> inputs;
  Operand output;
  Precision precision = Precision::f32;
  std::string layer;
  std::vector<std::string> fused_layers;  ///< All that it computes. A copy that the layout needs has none.
  std::vector<Step> parts;
  std::vector<int> output_parts;           ///< Of a region: those whose channels its output has, in their order.
  std::vector<std::vector<Piece>> pieces;  ///< Of a part: the channels of each input, in their order.
  bool has_side_output = false;

  /// The output, and then any side output.
  SmallVector<const Operand*, 2> outputs() const {
    if (has_side_output) return {&output, &parts[0].output};
    return {&output};
  }

  /// Null for a region.
  template <class Op>
  const Op* as() const {
    return parts.empty() ? std::get_if<Op>(&op) : nullptr;
  }
};

}  // namespace anyfer
