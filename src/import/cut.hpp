#pragma once

#include <map>

#include "core/error.hpp"
#include "core/shape.hpp"

namespace anyfer {

/// Where to cut a TensorFlow graph. A name is a key of the signature, a node, or NODE:INDEX.
struct Cut {
  std::vector<std::string> inputs, outputs;  ///< Empty for the model's own.
  std::map<std::string, Shape> shapes;       ///< For inputs whose rank the graph does not record.

  /// For a model of another format.
  void require_none() const {
    if (!inputs.empty() || !outputs.empty()) fail("--inputs and --outputs cut only TensorFlow graphs");
  }
};

}  // namespace anyfer
