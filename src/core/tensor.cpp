#include "core/tensor.hpp"

#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>

#include "core/error.hpp"
#include "core/host_memory.hpp"
#include "core/scalar.hpp"

namespace anyfer {
namespace {

/// Fewer are computed sooner than they are looked up.
constexpr size_t kLeastDeferredBytes = 4096;
/// Bounds the recursion, and the work that is repeated where two sources have one of their own in common.
constexpr int kMostDeferredSteps = 32;
/// What is folded from one tensor may differ for every input shape.
constexpr size_t kMostSummaries = 32;
/// Stored elements that are fetched more often than this are needed by every plan, and so stay in memory.
constexpr int kMostFetches = 12;
constexpr size_t kUsualKeyBytes = 256;

template <class Numbers>
void append_bytes(std::string& to, const Numbers& numbers) {
  to.append(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(numbers[0]));
}

void append_type(std::string& to, const TensorType& type) {
  to.append({'\0', static_cast<char>(type.dtype), static_cast<char>(type.rank())});
  append_bytes(to, type.shape);
}

Fingerprint hash_of(std::span<const std::byte> bytes, uint64_t seed) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed);
  return {hash.high64, hash.low64};
}

// Without the F16C instructions, each conversion is a library call: too slow for a model's weights.
#ifdef __x86_64__
#define ANYFER_WITH_F16C __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define ANYFER_WITH_F16C
#endif

ANYFER_WITH_F16C void narrow(const float* from, Half* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Half>(from[i]);
}

ANYFER_WITH_F16C void widen(const Half* from, float* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i]);
}

template <class To, class From>
To convert_element(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> && !std::is_integral_v<From>) {
    return static_cast<To>(truncate_to_int(static_cast<double>(value)));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

Fingerprint fingerprint_of(std::span<const std::byte> bytes) { return hash_of(bytes, 0); }

/// Of a deferred tensor. It never changes.
struct Tensor::Recipe {
  std::string name;
  std::vector<Tensor> sources;
  Computation compute;
  int steps = 0;  ///< How many computations it takes, with those of its sources.

  /// Sources that are computed only for this are not kept, so other threads may use the same meanwhile.
  std::shared_ptr<std::byte> run() const;
};

struct Tensor::Elements {
  std::unique_ptr<const Recipe> recipe;
  bool is_stored = false;
  std::atomic<int> fetches = 0;  ///< Of stored ones, by forgettable tensors.

  std::mutex mutex;  // Guards what follows, but the pointer may be read without it.
  std::shared_ptr<std::byte> memory;
  std::atomic<std::byte*> computed = nullptr;
  std::optional<Fingerprint> fingerprint;
  std::vector<std::pair<Fingerprint, Tensor>> summaries;  ///< Of these and of what is folded from them; oldest first.
};

std::shared_ptr<std::byte> Tensor::Recipe::run() const {
  std::vector<Tensor> ready = sources;
  for (Tensor& source : ready) {
    if (source.data_ || !source.elements_ || source.elements_->is_stored || source.elements_->computed) continue;
    std::shared_ptr<std::byte> memory = source.elements_->recipe->run();
    source.data_ = memory.get();
    source.elements_ = std::make_shared<Elements>();
    source.elements_->memory = std::move(memory);
  }
  return compute(ready).shared_bytes();
}

Tensor::Tensor(TensorType type)
    : type_(std::move(type)), count_(type_.count()), elements_(std::make_shared<Elements>()) {
  elements_->memory = allocate_zeros(type_.bytes());
  data_ = elements_->memory.get();
}

bool Tensor::may_defer(const TensorType& type) { return type.bytes() >= kLeastDeferredBytes; }

Tensor Tensor::deferred(TensorType type, std::string recipe, std::vector<Tensor> sources, Computation compute) {
  int steps = 1;
  for (const Tensor& source : sources) {
    if (source.elements_ && source.elements_->recipe) steps += source.elements_->recipe->steps;
  }
  if (!may_defer(type) || steps > kMostDeferredSteps) return compute(sources).reshaped(type.shape);
  append_type(recipe, type);
  Tensor tensor;
  tensor.elements_ = std::make_shared<Elements>(
      std::make_unique<Recipe>(std::move(recipe), std::move(sources), std::move(compute), steps));
  tensor.count_ = type.count();
  tensor.type_ = std::move(type);
  return tensor;
}

Tensor Tensor::stored(TensorType type, Fingerprint fingerprint, std::function<Tensor()> read) {
  Tensor tensor;
  tensor.elements_ = std::make_shared<Elements>(
      std::make_unique<Recipe>(Recipe{.compute = [read = std::move(read)](auto) { return read(); }}), true);
  tensor.elements_->fingerprint = fingerprint;
  tensor.count_ = type.count();
  tensor.type_ = std::move(type);
  return tensor;
}

Tensor Tensor::forgettable() const {
  if (!elements_ || !elements_->is_stored) return *this;
  const auto fetch = [](std::span<const Tensor> sources) {
    Elements& source = *sources[0].elements_;
    return source.computed || ++source.fetches > kMostFetches ? sources[0] : source.recipe->compute({});
  };
  Tensor tensor = *this;
  tensor.elements_ = std::make_shared<Elements>(std::make_unique<Recipe>(Recipe{{}, {*this}, fetch}));
  tensor.elements_->fingerprint = fingerprint();
  return tensor;
}

std::byte* Tensor::computed_data() const {
  if (std::byte* ready = elements_->computed) return ready;
  const std::scoped_lock lock(elements_->mutex);
  if (!elements_->memory) elements_->memory = elements_->recipe->run();
  return elements_->computed = elements_->memory.get();
}

void Tensor::forget_elements() const {
  if (data_ || !elements_ || elements_->is_stored) return;
  const std::scoped_lock lock(elements_->mutex);
  elements_->computed = nullptr;
  elements_->memory.reset();
}

std::shared_ptr<std::byte> Tensor::shared_bytes() const { return data() ? elements_->memory : nullptr; }

Fingerprint Tensor::fingerprint() const {
  if (!elements_) return {};
  const std::scoped_lock lock(elements_->mutex);
  std::optional<Fingerprint>& known = elements_->fingerprint;
  if (known) return *known;
  if (data_) return *(known = fingerprint_of(bytes()));
  std::string whole;
  whole.reserve(kUsualKeyBytes);
  whole += elements_->recipe->name;
  for (const Tensor& source : elements_->recipe->sources) {
    append_type(whole, source.type());
    append_bytes(whole, source.fingerprint());
  }
  return *(known = hash_of(std::as_bytes(std::span(whole)), 1));
}

Tensor Tensor::summary(std::string_view question, const std::function<Tensor()>& compute) const {
  const Tensor* root = this;
  while (root->elements_ && root->elements_->recipe && !root->elements_->recipe->sources.empty())
    root = &*std::ranges::max_element(root->elements_->recipe->sources, {}, &Tensor::count);
  if (!root->elements_) return compute();
  std::string whole;
  whole.reserve(kUsualKeyBytes);
  whole += question;
  append_type(whole, type_);
  append_bytes(whole, fingerprint());
  const Fingerprint key = hash_of(std::as_bytes(std::span(whole)), 2);

  std::vector<std::pair<Fingerprint, Tensor>>& known = root->elements_->summaries;
  std::unique_lock lock(root->elements_->mutex);
  for (const auto& [asked, answer] : known) {
    if (asked == key) return answer;
  }
  lock.unlock();
  Tensor answer = compute();
  lock.lock();
  if (known.size() == kMostSummaries) known.erase(known.begin());
  known.emplace_back(key, answer);
  return answer;
}

Tensor Tensor::from_bytes(TensorType type, std::span<const std::byte> bytes) {
  if (bytes.size() != type.bytes()) fail("{} needs {} bytes, but has {}", to_string(type), type.bytes(), bytes.size());
  Tensor tensor(std::move(type));
  std::ranges::copy(bytes, tensor.bytes().begin());
  if (tensor.dtype() == DType::boolean) {
    for (uint8_t& value : tensor.values<uint8_t>()) value = value != 0;
  }
  return tensor;
}

Tensor Tensor::from_floats(Shape shape, const std::vector<float>& values) {
  return from_bytes({DType::f32, std::move(shape)}, std::as_bytes(std::span(values)));
}

Tensor Tensor::from_ints(Shape shape, const std::vector<int64_t>& values) {
  return from_bytes({DType::i64, std::move(shape)}, std::as_bytes(std::span(values)));
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != count_) fail("{} cannot be reshaped to {}", to_string(type_), to_string(shape));
  Tensor result = *this;
  result.type_.shape = std::move(shape);
  return result;
}

Tensor Tensor::converted(DType dtype) const {
  if (dtype == type_.dtype) return *this;
  Tensor result({dtype, shape()});
  if (type_.dtype == DType::f32 && dtype == DType::f16) {
    narrow(values<float>().data(), result.values<Half>().data(), count_);
  } else if (type_.dtype == DType::f16 && dtype == DType::f32) {
    widen(values<Half>().data(), result.values<float>().data(), count_);
  } else {
    visit_element_type(type_.dtype, [&]<class From>(From) {
      visit_element_type(dtype, [&]<class To>(To) {
        std::transform(values<From>().begin(), values<From>().end(), result.values<To>().begin(),
                       convert_element<To, From>);
      });
    });
  }
  return result;
}

std::vector<float> Tensor::to_floats() const {
  const Tensor floats = converted(DType::f32);
  return {floats.values<float>().begin(), floats.values<float>().end()};
}

std::vector<int64_t> Tensor::to_ints() const {
  const Tensor ints = converted(DType::i64);
  return {ints.values<int64_t>().begin(), ints.values<int64_t>().end()};
}

}  // namespace anyfer
