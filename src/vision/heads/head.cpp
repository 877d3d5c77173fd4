#include "vision/heads/head.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace anyfer {
namespace {

struct Family {
  std::vector<std::string> names;  ///< Of its heads. A head that gives itself no name has the first.
  std::optional<Head> (*recognise)(const Signature&);
};

/// Those that go by the metadata come before those that go by shapes.
const Family kFamilies[] = {
    {{"mediapipe"}, recognise_mediapipe},
    {{"detection-lists"}, recognise_detection_lists},
    {{"detection-output"}, recognise_detection_output},
    {{"blazeface"}, recognise_blazeface},
    {{"torchvision"}, recognise_torchvision},
    {{"classifier"}, recognise_classifier},
    {{"ultralytics-rt-detr"}, recognise_ultralytics_detr},
    {{"end-to-end"}, recognise_end_to_end},
    {{"yolo-nas"}, recognise_yolo_nas},
    {{"yolov7-nms"}, recognise_yolo_v7_nms},
    {dense_head_names(), recognise_dense},
    {{"yolov8", "yolov5", "yolov7", "rows-of-six"}, recognise_yolo},
    {{"yolox"}, recognise_yolox},
    {{"labelled-boxes"}, recognise_labelled_boxes},
    {{"dets-and-labels"}, recognise_dets_and_labels},
    {{"counted-boxes"}, recognise_counted_boxes},
    {{"pp-yoloe", "pp-yoloe-plus"}, recognise_paddle},
    {{"boxes-and-scores"}, recognise_boxes_and_scores},
    {{"ssd", "ssd-tf"}, recognise_ssd},
    {{"detr", "rt-detr", "rf-detr"}, recognise_detr},
};

std::optional<Head> find_head(const Signature& signature) {
  const std::optional<std::string>& named = signature.options.head;
  for (const auto& [names, recognise] : kFamilies) {
    if (signature.outputs.empty() || (named && std::ranges::count(names, *named) == 0)) continue;
    std::optional<Head> head = recognise(signature);
    if (!head) continue;
    if (head->name.empty()) head->name = names[0];
    return head;
  }
  return {};
}

/// Those that take the outputs once they are named.
std::vector<std::string> heads_that_fit(Signature signature) {
  signature.needs_proof = true;
  std::vector<std::string> names = head_names();
  std::erase_if(names, [&](const std::string& name) {
    signature.options.head = name;
    try {
      return !find_head(signature);
    } catch (const Error&) {
      return true;
    }
  });
  return names;
}

}  // namespace

int Signature::own_name_count() const {
  try {
    return static_cast<int>(parse_names(value_of("names")).size());
  } catch (const Error&) {
    return 0;
  }
}

int Signature::chosen_class_count() const {
  const int named = own_name_count();
  return named > 0 ? named : count_classes();
}

void refuse_shared_scale(float step) {
  fail(
      "its scores are quantised with the scale of its boxes, in steps of {:.3g}, which leaves nothing of them: "
      "quantise "
      "it again without the layers after the last convolutions, as ONNX Runtime does with "
      "op_types_to_quantize=['Conv']",
      step);
}

std::vector<std::string> head_names() {
  std::vector<std::string> names;
  for (const Family& family : kFamilies) names.insert(names.end(), family.names.begin(), family.names.end());
  return names;
}

std::optional<size_t> Signature::output_for(const std::string& role) const {
  for (const std::string& name : {value_of("detection." + role), "detection_" + role, "detection_" + role + ":0"}) {
    const auto found = std::ranges::find(outputs, name, &Port::name);
    if (found != outputs.end()) return found - outputs.begin();
  }
  return {};
}

Head recognise_head(const Signature& signature) {
  if (std::optional<Head> head = find_head(signature)) return std::move(*head);
  std::vector<std::string> shapes;
  shapes.reserve(signature.outputs.size());
  for (const Port& output : signature.outputs) shapes.push_back(to_string(output.type.shape));
  const std::string outputs = joined(shapes, ", "), fitting = joined(heads_that_fit(signature), " or ");
  if (const std::optional<std::string>& named = signature.options.head) {
    fail("the {} head cannot read its outputs, which are {}{}", *named, outputs,
         fitting.empty() ? "" : "; they fit --head " + fitting);
  }
  if (fitting.empty()) fail("no head reads its outputs, which are {}; `anyfer run` gives them as they are", outputs);
  fail("neither its metadata nor its outputs, which are {}, prove a head: give --head {}", outputs, fitting);
}

}  // namespace anyfer
