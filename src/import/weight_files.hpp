#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/descriptor.hpp"
#include "core/tensor.hpp"

namespace anyfer {

/// Leaves the large weights of a large file there, to be read whenever a plan packs them, so that they are not in
/// memory twice. The file stays open, and so may be deleted, or replaced by another of its name. It is not mapped: if
/// it is written to, a weight that is then needed gives an error, and neither a crash nor a wrong result.
class WeightFiles {
 public:
  static constexpr size_t kLeastFileBytes = size_t{32} << 20, kLeastTensorBytes = size_t{64} << 10;

  /// The tensor whose `elements` have just been read from the file at `offset`. Empty if it is better kept in memory.
  std::optional<Tensor> leave_in(const std::string& path, uint64_t offset, const TensorType& type,
                                 std::span<const std::byte> elements);

 private:
  std::map<std::string, std::shared_ptr<const Descriptor>> files_;  ///< Null for one that does not suit.
};

}  // namespace anyfer
