#include "import/weight_files.hpp"

#include <fcntl.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "core/error.hpp"

namespace anyfer {
namespace {

std::shared_ptr<const Descriptor> open_if_large(const std::string& path) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) < WeightFiles::kLeastFileBytes || error) return nullptr;
  const auto file = std::make_shared<const Descriptor>(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file->get() < 0 ? nullptr : file;
}

/// Stops at the end of the file.
void read_at(const Descriptor& file, uint64_t offset, std::span<std::byte> to) {
  for (size_t done = 0; done < to.size();) {
    const ssize_t size = pread(file.get(), to.data() + done, to.size() - done, static_cast<off_t>(offset + done));
    if (size == 0) return;
    if (size < 0 && errno != EINTR) fail("the weights cannot be read again: {}", std::strerror(errno));
    if (size > 0) done += size;
  }
}

}  // namespace

std::optional<Tensor> WeightFiles::leave_in(const std::string& path, uint64_t offset, const TensorType& type,
                                            std::span<const std::byte> elements) {
  // Booleans change as they are read, and every plan checks the range of doubles.
  if (type.dtype == DType::boolean || type.dtype == DType::f64) return std::nullopt;
  if (elements.size() != type.bytes() || elements.size() < kLeastTensorBytes) return std::nullopt;
  if (!files_.contains(path)) files_[path] = open_if_large(path);
  const std::shared_ptr<const Descriptor> file = files_.at(path);
  if (!file) return std::nullopt;
  const Fingerprint fingerprint = fingerprint_of(elements);
  return Tensor::stored(type, fingerprint, [=] {
    Tensor tensor(type);
    read_at(*file, offset, tensor.bytes());
    if (tensor.fingerprint() != fingerprint)
      fail("the file {:?} has been written to since the model was loaded; load it again", path);
    return tensor;
  });
}

}  // namespace anyfer
