#include "backends/weight_store.hpp"

#include <map>
#include <mutex>
#include <unordered_map>

namespace anyfer {
namespace {

Fingerprint key_of(const Tensor& source, const std::string& format) {
  const Fingerprint elements = source.fingerprint(), packing = fingerprint_of(std::as_bytes(std::span(format)));
  SmallVector<uint64_t, 5 + kMaxRank> words{elements[0], elements[1], packing[0], packing[1]};
  words.push_back(static_cast<uint64_t>(source.dtype()));
  for (const int64_t length : source.shape()) words.push_back(length);
  return fingerprint_of(std::as_bytes(std::span(words)));
}

}  // namespace

struct WeightStore::Copies {
  struct FirstWord {
    size_t operator()(const Fingerprint& fingerprint) const { return fingerprint[0]; }
  };

  std::unique_ptr<Stream> stream;
  std::mutex mutex;
  std::unordered_map<Fingerprint, std::weak_ptr<Buffer>, FirstWord> buffers;
  size_t count_after_sweep = 0;
  std::map<std::pair<Fingerprint, uintptr_t>, bool> answers;
};

WeightStore::WeightStore(std::shared_ptr<Device> device)
    : device_(std::move(device)), copies_(std::make_shared<Copies>(device_->create_stream())) {}

std::shared_ptr<Buffer> WeightStore::packed(const Tensor& source, const std::string& format,
                                            const std::function<Tensor()>& pack) {
  const Fingerprint key = key_of(source, format);
  const std::scoped_lock lock(copies_->mutex);
  if (copies_->buffers.size() > 2 * copies_->count_after_sweep) {
    std::erase_if(copies_->buffers, [](const auto& entry) { return entry.second.expired(); });
    copies_->count_after_sweep = copies_->buffers.size();
  }
  std::weak_ptr<Buffer>& entry = copies_->buffers[key];
  std::shared_ptr<Buffer> buffer = entry.lock();
  if (!buffer) {
    const Tensor tensor = pack();
    buffer = device_->wrap(tensor.shared_bytes(), tensor.bytes().size());
    if (!buffer) {
      buffer = device_->allocate(tensor.bytes().size());
      copies_->stream->upload({buffer.get()}, tensor.bytes());
    }
    entry = buffer;
  }
  if (ledger_) ledger_->insert(buffer);
  return buffer;
}

std::shared_ptr<Buffer> WeightStore::plain(const Tensor& tensor) {
  return packed(tensor, "plain", [&] { return tensor; });
}

bool WeightStore::ask(bool (*question)(const Tensor&), const Tensor& weights) {
  const std::pair key(weights.fingerprint(), reinterpret_cast<uintptr_t>(question));
  const std::scoped_lock lock(copies_->mutex);
  if (!copies_->answers.contains(key)) copies_->answers.emplace(key, question(weights));
  return copies_->answers.at(key);
}

size_t WeightStore::bytes() {
  const std::scoped_lock lock(copies_->mutex);
  size_t total = 0;
  for (const auto& [key, copy] : copies_->buffers) {
    if (const std::shared_ptr<Buffer> buffer = copy.lock()) total += buffer->size();
  }
  return total;
}

}  // namespace anyfer
