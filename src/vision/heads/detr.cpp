// The DETR family: logits [N, queries, columns], and boxes [N, queries, 4] as centre x, centre y, width and height in
// fractions of the input.
//
//   detr     a softmax whose last column is "no object"; ImageNet's normalisation
//   rt-detr  also D-FINE: a sigmoid for each class; RGB in 0..1
//   rf-detr  also Deformable and Conditional DETR: a sigmoid for each class; ImageNet's normalisation

#include "core/error.hpp"
#include "vision/heads/output_pair.hpp"

namespace anyfer {
namespace {

/// All three have outputs of one form, so only their names and the number of classes tell them apart.
std::string variant_of(const Signature& signature, const OutputPair& pair) {
  constexpr int kCocoCategoryIds = 91;
  const int labels = signature.label_count();
  if (signature.outputs[pair.boxes].name == "dets" && signature.outputs[pair.scores].name == "labels") return "rf-detr";
  if (labels > 0 ? pair.columns == labels + 1 : pair.columns == kCocoCategoryIds + 1) return "detr";
  if (pair.columns == kCocoClasses) return "rt-detr";
  if (pair.columns == kCocoCategoryIds) return "rf-detr";
  fail(
      "its outputs, with {} logits for each box, could be DETR's, RT-DETR's, D-FINE's or RF-DETR's: give --head detr, "
      "rt-detr (also for D-FINE) or rf-detr",
      pair.columns);
}

}  // namespace

std::optional<Head> recognise_detr(const Signature& signature) {
  const std::optional<OutputPair> pair = find_output_pair(signature.outputs);
  if (!pair) return {};
  const std::string name = signature.options.head ? *signature.options.head : variant_of(signature, *pair);
  const bool is_original = name == "detr";
  if (is_original && pair->columns < 2) return {};
  const auto decode = [=, input = signature.input](std::span<const Value> outputs) {
    return Candidates{in_pixels(rows_of(outputs[pair->boxes]), input), rows_of(outputs[pair->scores])};
  };
  return Head{
      .name = name,
      .class_count = pair->columns - is_original,
      .score_function =
          signature.function_for(pair->scores, is_original ? ScoreFunction::softmax : ScoreFunction::sigmoid),
      .is_multi_label = !is_original,
      .convention = name == "rt-detr" ? InputConvention{.fit = Fit::stretch} : kImageNet,
      // Below 0.9, the original gives duplicates whose scores swing with the smallest change of the input.
      .confidence = is_original ? 0.9F : 0.5F,
      .decode = decode,
  };
}

}  // namespace anyfer
