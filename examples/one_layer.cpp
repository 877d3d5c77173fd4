// A network of one layer, from code to checked result.
//
//   one_layer [DEVICE [FILE.onnx]]

#include <anyfer/anyfer.hpp>
#include <cstdio>
#include <fstream>

namespace {

/// y = x + offsets
anyfer::Model build() {
  const anyfer::Type type{ANYFER_F32, {2, 3}};
  const anyfer::Tensor offsets = anyfer::Tensor::allocate({ANYFER_F32, {3}}).write<float>({10, 20, 30});
  anyfer::Builder builder(17);
  builder.input("x", type).constant("offsets", offsets).output("y", type);
  builder.layer("add", "Add", {"x", "offsets"}, {"y"});
  return builder.build();
}

void print(const char* kind, const anyfer::Port& port) {
  std::printf("%s %s:", kind, port.name.c_str());
  for (const int64_t length : port.type.shape) std::printf(" %d", static_cast<int>(length));
  std::printf("\n");
}

}  // namespace

int main(int argc, char** argv) try {
  const anyfer::Model built = build();
  if (argc > 2) {
    const std::vector<char> onnx = built.serialise(ANYFER_ONNX);
    if (!std::ofstream(argv[2], std::ios::binary).write(onnx.data(), onnx.size()).flush()) {
      throw std::runtime_error(std::string("cannot write ") + argv[2]);
    }
  }

  // An engine opens on any device.
  const std::vector<char> engine = built.serialise(ANYFER_ENGINE);
  const anyfer::Model model = anyfer::Model::from_memory(engine.data(), engine.size());
  const anyfer::Device device(argc > 1 ? argv[1] : "auto");
  const anyfer::Plan plan(model, device);
  const anyfer::Port input = plan.inputs()[0], output = plan.outputs()[0];
  print("input", input);
  print("output", output);

  // The input is in the device's memory, and the output goes to ours.
  std::vector<float> y(6);
  anyfer::Request request(plan);
  request.bind_input("x", anyfer::Tensor::allocate(device, ANYFER_DEVICE, input.type).write<float>({1, 2, 3, 4, 5, 6}));
  request.bind_output("y", anyfer::Tensor::wrap(output.type, y.data(), y.size() * sizeof(float)));
  request.submit([](const std::optional<anyfer::Error>& error) { std::puts(error ? error->what() : "called back"); });
  request.wait();

  std::printf("the request ran on %s\n", request.device().c_str());
  for (const anyfer::Placement& place : plan.placement()) {
    std::printf("layer %s: on %s, as %s\n", place.layer.c_str(), place.device.c_str(), place.kernel.c_str());
  }
  const bool is_right = y == std::vector<float>{11, 22, 33, 14, 25, 36};
  std::puts(is_right ? "the result is right" : "the result is wrong");
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
