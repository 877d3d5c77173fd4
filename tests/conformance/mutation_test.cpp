// Damages valid layers in small ways, which reaches deeper into a lowering than random bytes do. Each result must be an
// Error or a graph that runs. ANYFER_MUTATIONS sets the rounds for each case.

#include <algorithm>
#include <random>

#include "import/import.hpp"
#include "node_cases.hpp"
#include "operators/segment.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

struct Case {
  Network network;
  std::vector<Tensor> inputs;
};

class Mutator {
 public:
  /// Also makes some of the inputs constants.
  Case mutated(Case changed) {
    for (size_t left = 1 + pick(2); left > 0; --left) {
      if (pick(2) == 0 && !changed.inputs.empty()) {
        mutate(changed.inputs[pick(changed.inputs.size())]);
      } else {
        mutate(changed.network.layers[0]);
      }
    }
    std::vector<Tensor> fed;
    const std::vector<Port> ports = std::exchange(changed.network.inputs, {});
    for (size_t i = 0; i < ports.size(); ++i) {
      if (pick(is_float(changed.inputs[i].dtype()) ? 2 : 8) == 0) {
        changed.network.inputs.push_back({ports[i].name, fed.emplace_back(changed.inputs[i]).type()});
      } else {
        changed.network.constants[ports[i].name] = changed.inputs[i];
      }
    }
    return {changed.network, fed};
  }

 private:
  size_t pick(size_t count) { return random_() % count; }

  int64_t number() {
    constexpr int64_t kNumbers[] = {-9, -2, -1, 0, 0, 1, 1, 2, 3, 5, INT32_MAX, int64_t{1} << 40, INT64_MAX, INT64_MIN};
    return kNumbers[pick(std::size(kNumbers))];
  }

  template <class List>
  void mutate(List& list, int64_t value) {
    if (list.empty() || pick(4) == 0) {
      list.push_back(value);
    } else if (pick(4) == 0) {
      list.pop_back();
    } else {
      list[pick(list.size())] = value;
    }
  }

  void mutate(Tensor& tensor) {
    TensorType type = tensor.type();
    if (pick(2) == 0 && tensor.count() > 0) {
      tensor = Tensor::from_bytes(type, tensor.bytes());
      if (type.dtype == DType::i64) tensor.values<int64_t>()[pick(tensor.count())] = number();
      if (type.dtype == DType::f32) tensor.values<float>()[pick(tensor.count())] = pick(8) == 0 ? NAN : number();
      return;
    }
    if (pick(4) == 0) {
      type.dtype = std::array{DType::f32, DType::i64, DType::u8, DType::boolean}[pick(4)];
    } else {
      mutate(type.shape, pick(4));
    }
    tensor = random_tensor(type, random_());
  }

  void mutate(Layer& layer) {
    if (pick(8) == 0 && !layer.inputs.empty()) layer.inputs[pick(layer.inputs.size())].clear();
    if (pick(8) == 0) layer.version = 7 + pick(20);
    if (layer.attributes.empty()) return;
    Attribute& attribute = std::next(layer.attributes.begin(), pick(layer.attributes.size()))->second;
    if (auto* value = std::get_if<int64_t>(&attribute)) *value = number();
    if (auto* value = std::get_if<float>(&attribute)) *value = number();
    if (auto* list = std::get_if<std::vector<int64_t>>(&attribute)) mutate(*list, number());
    if (auto* word = std::get_if<std::string>(&attribute); word && !word->empty()) {
      (*word)[pick(word->size())] = "ij.,->"[pick(6)];
    }
  }

  std::mt19937 random_{1};
};

/// Empty unless the case is one small layer that can be read.
std::optional<Case> read_case(const std::filesystem::path& folder) {
  try {
    Case found{import_network(folder / "model.onnx")};
    if (found.network.layers.size() != 1) return {};
    for (size_t i = 0; i < found.network.inputs.size(); ++i) {
      if (found.inputs.emplace_back(read_case_tensor(folder, "input", i)).count() > 2000) return {};
    }
    return found;
  } catch (const Error&) {
    return {};
  }
}

void run_if_small(const Case& changed) {
  std::vector<Shape> shapes(changed.inputs.size());
  std::ranges::transform(changed.inputs, shapes.begin(), &Tensor::shape);
  const Segment segment(changed.network, shapes);
  const auto is_small = [](const Value& value) { return value.type().count() < 100'000; };
  if (std::ranges::all_of(sorted_values(segment.graph()), is_small)) run_reference(segment.graph(), changed.inputs);
}

TEST_F(NodeTests, DamagedLayersFailInOneLineOrRun) {
  const char* wanted = std::getenv("ANYFER_MUTATIONS");
  const int rounds = wanted ? std::stoi(wanted) : 10;
  Mutator mutator;
  int ran = 0;
  for (const std::filesystem::path& folder : cases_) {
    SCOPED_TRACE(folder);
    const std::optional<Case> original = read_case(folder);
    for (int round = 0; original && round < rounds; ++round) {
      const std::string message = error_of([&] {
        run_if_small(mutator.mutated(*original));
        ++ran;
      });
      ASSERT_EQ(message.find('\n'), std::string::npos) << message;
    }
  }
  EXPECT_GT(ran, 100 * rounds);
}

}  // namespace
}  // namespace anyfer::testing
