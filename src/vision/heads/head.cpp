#include "vision/heads/head.hpp"

#include "core/error.hpp"

namespace anyfer {
namespace {

/// Ultralytics' other exports have outputs that could pass for a detector's, so the metadata is asked first.
void refuse_other_tasks(const std::map<std::string, std::string>& metadata) {
  const auto value = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  if (const std::string task = value("task"); !task.empty() && task != "detect") {
    fail("the model's task is '{}', but only 'detect' is supported", task);
  }
}

}  // namespace

Head recognise_head(const Signature& signature) {
  refuse_other_tasks(signature.metadata);
  for (const auto recognise :
       {recognise_end_to_end, recognise_yolo_v8, recognise_yolo_v5, recognise_yolox, recognise_detr}) {
    if (std::optional<Head> head = recognise(signature)) return std::move(*head);
  }
  std::string shapes;
  for (const Port& output : signature.outputs) shapes += (shapes.empty() ? "" : ", ") + to_string(output.type.shape);
  fail("not a YOLOv5, YOLOv8/11, YOLOX or DETR detector: its outputs are {}", shapes);
}

}  // namespace anyfer
