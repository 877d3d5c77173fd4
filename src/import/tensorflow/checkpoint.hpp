#pragma once

#include <map>

#include "import/companions.hpp"
#include "import/tensorflow/tensors.hpp"

namespace anyfer::tensorflow {

/// A SavedModel's variables folder: an index, and the shards of data that it points into.
class Checkpoint {
 public:
  explicit Checkpoint(const Companions& companions);

  Tensor read(const std::string& key);

 private:
  const Companions& companions_;
  std::map<std::string, std::string> entries_, shards_;
};

}  // namespace anyfer::tensorflow
