#pragma once

#include <functional>
#include <optional>

#include "graph/network.hpp"
#include "vision/detector_options.hpp"
#include "vision/heads/candidates.hpp"

namespace anyfer {

/// All that a head may recognise itself by.
struct Signature {
  Size input;
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;
  DetectorOptions options;              ///< With the model's labels, if the user gave none.
  std::vector<bool> are_probabilities;  ///< For each output: whether it has been through a softmax or a sigmoid.
  bool is_channels_last = false;        ///< Of the input.
  bool has_batch_axis = true;
  bool has_pixel_mask = false;
  bool has_scale_factor = false;  ///< It takes the input of that name, as PaddleDetection's exports do.
  bool is_segmented = false;      ///< The outputs' shapes depend on the data, and are those for a test image.
  bool decodes_as_yolo_v7 = false;
  int batch = 1;
  /// One image's part of an output, for a test image, as f32. The first call runs the model, so a head that metadata
  /// names makes none.
  std::function<Tensor(size_t output)> sample;
  /// How many classes the model's layers choose among, or 0. It lowers the network.
  std::function<int()> count_classes;
  /// The head in the options is not the user's word, but one that is tried for advice: the values must show it.
  bool needs_proof = false;

  /// Empty if the metadata lacks the key.
  std::string value_of(const std::string& key) const { return metadata.contains(key) ? metadata.at(key) : ""; }
  /// 0 if neither the model nor the user names the classes.
  int label_count() const { return options.labels ? static_cast<int>(options.labels->size()) : 0; }
  /// How many classes the model itself names.
  int own_name_count() const;
  /// For outputs that hold a class's index: as many as the model names, or else chooses among. 0 if neither is known.
  int chosen_class_count() const;
  /// The output that holds the "boxes", "classes" or "scores": as the metadata says, or else by TensorFlow's name.
  std::optional<size_t> output_for(const std::string& role) const;
  /// `usual`, unless the model has applied one to that output itself.
  ScoreFunction function_for(size_t output, ScoreFunction usual) const {
    return are_probabilities.at(output) ? ScoreFunction::none : usual;
  }
};

/// Of a head's boxes and key points. With `either`, each image's boxes tell.
enum class Units : uint8_t { pixels, fractions, either };

/// No centre in fractions of the input lies further out, and no detector's in pixels all lie further in.
constexpr float kLargestFraction = 2;

/// How a family of detectors is fed and read, with the defaults of its own tools.
struct Head {
  std::string name;
  Task task = Task::detect;
  int class_count = 0;  ///< 0 if only the labels tell it.
  Labels labels;        ///< If the family has its own.
  int first_class = 0;  ///< The column of the scores at which the classes start. Any others stand for the background.
  bool has_background_class = false;  ///< Class 0 is the background, and has a label of its own.
  bool takes_spare_labels = false;    ///< The family's lists of labels often go on past the model's classes.
  ScoreFunction score_function = ScoreFunction::none;
  bool is_multi_label = false;        ///< A box may be reported for several classes, and not only for its best.
  bool scores_by_objectness = false;  ///< The score of its only class is left out, as YOLOv7 does.
  std::array<int, 2> keypoint_shape{};
  Units units = Units::pixels;
  /// A test image gives too few boxes to prove the layout, so every run checks that corners are ordered and classes
  /// whole.
  bool is_unproven = false;
  InputConvention convention;
  float confidence = 0.25F;
  float iou = 1;  ///< No overlap exceeds 1, so that stands for a family without NMS.
  bool is_agnostic = false;
  int max_results = 300;
  /// Builds the graph from one image's outputs, as f32, to its candidates.
  std::function<Candidates(std::span<const Value> outputs)> decode;
};

constexpr InputConvention kImageNet{
    .fit = Fit::stretch, .mean = {123.675F, 116.28F, 103.53F}, .deviation = {58.395F, 57.12F, 57.375F}};
constexpr InputConvention kAroundZero{
    .fit = Fit::stretch, .mean = {127.5, 127.5, 127.5}, .deviation = {127.5, 127.5, 127.5}};

/// Scores that are rounded to larger steps than this are of no use.
constexpr float kCoarsestScoreStep = 0.1F;
[[noreturn]] void refuse_shared_scale(float step);

/// The values of --head.
std::vector<std::string> head_names();
/// Those that recognise_dense reads.
std::vector<std::string> dense_head_names();

/// Fails, naming the option that would help, on a model that could be of several families or of none.
Head recognise_head(const Signature& signature);

/// Each gives nothing for a model of another family. It is asked under a name only if the options have that one or
/// none; with a name, it takes all outputs whose values fit it.
std::optional<Head> recognise_classifier(const Signature& signature);
std::optional<Head> recognise_ultralytics_detr(const Signature& signature);
std::optional<Head> recognise_end_to_end(const Signature& signature);
std::optional<Head> recognise_yolo_v7_nms(const Signature& signature);
std::optional<Head> recognise_yolo_nas(const Signature& signature);
std::optional<Head> recognise_yolo(const Signature& signature);
std::optional<Head> recognise_yolox(const Signature& signature);
std::optional<Head> recognise_dense(const Signature& signature);
std::optional<Head> recognise_torchvision(const Signature& signature);
std::optional<Head> recognise_labelled_boxes(const Signature& signature);
std::optional<Head> recognise_dets_and_labels(const Signature& signature);
std::optional<Head> recognise_counted_boxes(const Signature& signature);
std::optional<Head> recognise_paddle(const Signature& signature);
std::optional<Head> recognise_boxes_and_scores(const Signature& signature);
std::optional<Head> recognise_ssd(const Signature& signature);
std::optional<Head> recognise_detr(const Signature& signature);
std::optional<Head> recognise_detection_output(const Signature& signature);
std::optional<Head> recognise_detection_lists(const Signature& signature);
std::optional<Head> recognise_mediapipe(const Signature& signature);
std::optional<Head> recognise_blazeface(const Signature& signature);

}  // namespace anyfer
