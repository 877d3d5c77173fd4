#include "bindings.hpp"

namespace anyfer::python {
namespace {

nb::list described(const std::vector<Port>& ports) {
  nb::list all;
  for (const auto& [name, type] : ports) all.append(nb::make_tuple(decoded(name), name_of(type.dtype), type.shape));
  return all;
}

void bind_devices(nb::module_& module) {
  module.def(
      "survey",
      [] {
        std::vector<std::tuple<std::string, std::string, std::string>> all;
        for (const auto& [id, name, problem] : survey_devices()) all.emplace_back(id, name, problem);
        return all;
      },
      WithoutGil());
  nb::class_<Device>(module, "Device")
      .def(nb::init<const std::string&, const Options&>(), WithoutGil())
      .def_prop_ro("id", [](const Device& device) { return device.info().id; });
}

void bind_builder(nb::module_& module) {
  nb::class_<Builder>(module, "Builder")
      .def(nb::init<int>())
      .def("input", [](Builder& builder, const std::string& name, const std::string& dtype,
                       const Shape& shape) { builder.input(name, {dtype_named(dtype), shape}); })
      .def("output", [](Builder& builder, const std::string& name, const std::string& dtype,
                        const Shape& shape) { builder.output(name, {dtype_named(dtype), shape}); })
      .def("constant", [](Builder& builder, const std::string& name,
                          const ReadArray& array) { builder.constant(name, borrow(array)); })
      .def("metadata",
           [](Builder& builder, const std::string& key, const std::string& value) { builder.metadata(key, value); })
      .def("layer",
           [](Builder& builder, const std::string& name, const std::string& type, const Names& inputs,
              const Names& outputs, const std::map<std::string, Attribute>& attributes) {
             builder.layer(name, type, inputs, outputs, attributes);
           })
      .def("build", &Builder::build, WithoutGil());
}

}  // namespace

void bind_models(nb::module_& module) {
  bind_devices(module);
  nb::class_<Model>(module, "Model")
      .def_static("load",
                  [](const nb::bytes& encoded) {
                    const std::string path = path_of(encoded);
                    const ReleasedGil released;
                    return Model(path);
                  })
      .def_static("from_memory",
                  [](const nb::bytes& file) {
                    const std::string_view content(file.c_str(), file.size());
                    const ReleasedGil released;
                    return Model::from_memory(content.data(), content.size());
                  })
      .def_static("default_detector", &Model::default_detector, WithoutGil())
      .def("inputs", [](const Model& model) { return described(model.inputs()); })
      .def("outputs", [](const Model& model) { return described(model.outputs()); })
      .def("metadata",
           [](const Model& model) {
             nb::dict entries;
             for (const auto& [key, value] : model.metadata()) entries[decoded(key)] = decoded(value);
             return entries;
           })
      .def("serialise", [](const Model& model, bool as_onnx, const Options& options) {
        std::vector<char> file;
        {
          const ReleasedGil released;
          file = model.serialise(as_onnx ? ANYFER_ONNX : ANYFER_ENGINE, options);
        }
        return nb::bytes(file.data(), file.size());
      });
  nb::class_<Plan>(module, "Plan")
      .def(nb::init<const Model&, const Device&, const Options&>(), WithoutGil())
      .def("outputs", [](const Plan& plan) { return described(plan.outputs()); })
      .def("placement", [](const Plan& plan) {
        nb::list all;
        for (const auto& [layer, device, kernel] : plan.placement())
          all.append(nb::make_tuple(decoded(layer), device, kernel));
        return all;
      });
  bind_builder(module);
}

}  // namespace anyfer::python
