#pragma once

#include <map>
#include <string>
#include <vector>

namespace anyfer::tensorflow {

class Graph;
struct NamedEdge;

/// What stands for the Object Detection API's postprocessing of one image. The inputs are boxes [n, 4], scores
/// [n, classes] and the window that clips the boxes [4]. The outputs are boxes, scores, classes and their count.
constexpr std::string_view kSelectionOperation = "_SelectObjects";

/// If the outputs are those of an SSD from the Object Detection API, this makes them come from one such node, in place
/// of a suppression for each class and all the sorting and padding around them. It drops all other outputs
/// unless `keeps_all`, and returns the metadata for a detector.
std::map<std::string, std::string> replace_postprocessing(Graph& graph, std::vector<NamedEdge>& outputs,
                                                          bool keeps_all);

}  // namespace anyfer::tensorflow
