#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace anyfer {

using Labels = std::vector<std::string>;  ///< The name of each class.

/// Reads a UTF-8 file with one name a line. Blank lines and the space around a name do not count.
Labels read_labels(const std::string& path);

/// Parses the Python literal that exporters store under "names": {0: 'cat', 1: 'dog'} or ['cat', 'dog'].
Labels parse_names(std::string_view literal);

/// What a class without a name is called: "class 7".
std::string unnamed_class(size_t index);

/// COCO's names for 80 classes, and by their category ids for 91, or from id 1 on for 90. Any other count is unnamed.
Labels default_labels(int class_count);

}  // namespace anyfer
