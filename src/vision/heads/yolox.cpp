// YOLOX without its decoding: [N, cells, 5 + classes]. A row is the centre's offset and the logarithms of width and
// height, in strides; an objectness; and scores.

#include "vision/heads/cell_coding.hpp"
#include "vision/heads/sample.hpp"

namespace anyfer {

std::optional<Head> recognise_yolox(const Signature& signature) {
  if (signature.outputs.size() != 1 || signature.outputs[0].type.rank() != 3) return {};
  const Matrix matrix = Matrix::of(signature, 0);
  const Cells cells{find_pyramid(signature.input, matrix.rows)};
  if (matrix.columns <= kFirstClass || cells.grids.empty()) return {};
  const SampledRows rows(signature, matrix);
  const ColumnRange offsets = rows.columns(0, 2), sizes = rows.columns(2, 4);
  if (rows.is_telling()) {
    // Distances to a box's sides are larger than offsets, and sigmoids stay within 0..1.
    const bool are_offsets = offsets.mean > -1 && offsets.mean < 1.5F && !rows.columns(0, 4).could_be_scores();
    if (!are_offsets || !rows.columns(kObjectness, matrix.columns).could_be_scores()) return {};
  }
  constexpr float kLargestLogarithm = 9;
  if (!rows.is_telling() && (signature.needs_proof || sizes.high > kLargestLogarithm)) return {};
  const auto decode = [=](std::span<const Value> outputs) {
    const Value numbers = matrix.from(outputs);
    Candidates candidates = CellCoding{CellCoding::Form::logarithms}.boxes_from(columns_of(numbers, 0, 4), cells);
    candidates.scores = columns_of(numbers, kFirstClass, matrix.columns - kFirstClass);
    candidates.objectness = column_of(numbers, kObjectness);
    return candidates;
  };
  return Head{
      .class_count = static_cast<int>(matrix.columns - kFirstClass),
      .convention = {.fit = Fit::corner, .rounding = SideRounding::down, .is_bgr = true, .deviation = {1, 1, 1}},
      .confidence = 0.3F,
      .iou = 0.45F,
      .decode = decode,
  };
}

}  // namespace anyfer
