#pragma once

#include <initializer_list>

#include "core/error.hpp"
#include "operators/scope.hpp"

namespace anyfer {

using Ints = std::vector<int64_t>;

/// The operator sets of the standard domain whose meaning the lowerings follow.
constexpr int kOldestVersion = 7, kNewestVersion = 29;

/// A layer and the values of its inputs, as a lowering sees them. Each accessor fails on what is missing or has the
/// wrong type, and notes what was read: an input or attribute that nobody reads would silently change nothing.
class Call {
 public:
  Call(const Layer& layer, Scope& scope);

  const Layer& layer() const { return layer_; }
  int version() const { return layer_.version; }
  size_t input_count() const { return inputs_.size(); }
  bool has_all_inputs() const;  ///< Whether the scope knows all that the layer names.
  size_t output_count() const { return layer_.outputs.size(); }
  bool wants_output(size_t index) const { return index < output_count() && !layer_.outputs[index].empty(); }

  Value input(size_t index);
  /// Fails unless the input has floats, and at least `min_rank` axes.
  Value float_input(size_t index, int min_rank = 0);
  Value optional_input(size_t index);  ///< Null if it is left out.
  std::vector<Value> all_inputs();     ///< At least one.

  /// The elements of an input. If only a run can tell them, the layer is left to a later segment.
  Tensor known(size_t index);
  Ints known_ints(size_t index);
  int64_t known_int(size_t index);
  float known_float(size_t index);

  bool has(const std::string& name) const { return layer_.attributes.contains(name); }
  template <class T>
  const T& attribute(const std::string& name) {
    const T* value = std::get_if<T>(&read_attribute(name));
    if (!value) fail("the attribute {} has the wrong type", name);
    return *value;
  }
  int64_t integer(const std::string& name, int64_t fallback);
  bool flag(const std::string& name, bool fallback = false) { return integer(name, fallback) != 0; }
  float real(const std::string& name, float fallback);
  Ints ints(const std::string& name, const Ints& fallback = {});
  /// A string attribute that must be one of `choices`. The first is the default.
  std::string_view choice(const std::string& name, std::initializer_list<std::string_view> choices);
  /// For attributes that cannot change what is computed here.
  void ignore(std::initializer_list<const char*> names);

  /// A list that was an attribute, and is input `index` from operator set `since` on. Empty if it is left out.
  Ints moved_ints(const std::string& name, int since, size_t index);

  /// Lowers the network in an attribute, which may read the tensors around the layer, and returns its outputs.
  std::vector<Value> lower_subgraph(const std::string& name);

  /// The first output of another operator. Any input of which that must know the elements is a constant.
  Value apply(const std::string& type, std::vector<Value> inputs, std::map<std::string, Attribute> attributes = {});
  /// Likewise, with those of this layer's attributes that the other operator reads.
  Value lower_as(const std::string& type, std::vector<Value> inputs, int version = kNewestVersion);

  /// The layer's outputs, as `function` computes them from the first `count` inputs. Read all else before this.
  std::vector<Value> on_host(size_t count, HostFunction function);
  /// Makes a body stand alone. The constants around the layer that it reads become its own, and the other tensors its
  /// last inputs, whose names are returned.
  std::vector<std::string> capture(Network& body) const;
  /// Has `loop` compute the layer's outputs from the named tensors, in each run. Read all else before this.
  [[noreturn]] void run_as_loop(std::vector<std::string> inputs, LoopFunction loop);
  bool may_unroll() const { return scope_.may_unroll(); }
  /// Has the network's layers lowered in the place of this one, whose outputs they write. Read all else before this.
  [[noreturn]] void replace_with(Network replacement);

  void check_all_was_read() const;

 private:
  Call(const Layer& layer, Scope& scope, std::vector<Value> inputs);

  const Attribute& read_attribute(const std::string& name);
  bool has_read(const Attribute& attribute) const;

  const Layer& layer_;
  Scope& scope_;
  std::vector<Value> inputs_;
  SmallVector<bool, 16> read_inputs_;
  SmallVector<const Attribute*, 8> read_attributes_;
};

}  // namespace anyfer
