#include <cstring>

#include "api/handles.hpp"
#include "api/options.hpp"
#include "backends/dla/loadable.hpp"
#include "engine/container.hpp"
#include "import/import.hpp"
#include "import/onnx/writer.hpp"
#include "vision/hub/default_model.hpp"
#include "vision/settings.hpp"

using namespace anyfer;
using namespace anyfer::api;

namespace {

std::vector<std::byte> serialise(const Model& model, anyfer_format format, Options options) {
  if (format == ANYFER_ONNX) {
    if (dla::is_loadable(model.network())) fail("{}: a DLA loadable cannot be written as ONNX", model.path());
    options.refuse_the_rest();
    return in_context(model.path(), [&] { return onnx::write_model(model.network()); });
  }
  if (format != ANYFER_ENGINE) refuse("{} is not a format", format);
  PlanOptions defaults = options.take_defaults();
  defaults.batch = options.take_batch();
  const DetectorOptions settings = options.take_detector_settings();
  options.refuse_the_rest();
  return model.serialise(defaults, as_metadata(with_stored_settings(settings, {})));
}

DownloadProgress announce_once(const std::string& name) {
  return [name, is_announced = false](int64_t, int64_t total) mutable {
    if (!std::exchange(is_announced, true)) tell_user(text("downloading {} ({:.1f} MB)", name, total / 1e6));
  };
}

}  // namespace

anyfer_model::anyfer_model(std::shared_ptr<Model> loaded)
    : model(std::move(loaded)), inputs(describe(model->network().inputs)), outputs(describe(model->network().outputs)) {
  for (const auto& [key, value] : model->network().metadata) metadata.push_back({key.c_str(), value.c_str()});
}

anyfer_status anyfer_model_load(const char* path, anyfer_model** model) {
  return create(model, ANYFER_INVALID_MODEL, [&] {
    const std::string name = required(path, "path");
    return new anyfer_model(
        std::make_shared<Model>(is_hub_name(name) ? fetch_from_hub(name, announce_once(name)) : name));
  });
}

anyfer_status anyfer_model_load_default(anyfer_model** model) {
  return create(model, ANYFER_INVALID_MODEL, [] {
    return new anyfer_model(std::make_shared<Model>(fetch_default_model(announce_once(kDefaultCheckpoint))));
  });
}

anyfer_status anyfer_model_load_memory(const void* data, size_t bytes, anyfer_model** model) {
  return create(model, ANYFER_INVALID_MODEL, [&] {
    const std::string name = "the model in memory";
    const Bytes file(static_cast<const std::byte*>(required(data, "data")), bytes);
    if (has_engine_magic(file)) return new anyfer_model(std::make_shared<Model>(name, file));
    const auto import = [&] { return in_context(name, [&] { return import_from_memory(file); }); };
    return new anyfer_model(std::make_shared<Model>(name, dla::import_or_load(file, import)));
  });
}

const anyfer_port* anyfer_model_input(const anyfer_model* model, size_t index) {
  return model ? item_at(model->inputs, index) : nullptr;
}

const anyfer_port* anyfer_model_output(const anyfer_model* model, size_t index) {
  return model ? item_at(model->outputs, index) : nullptr;
}

const anyfer_entry* anyfer_model_metadata(const anyfer_model* model, size_t index) {
  return model ? item_at(model->metadata, index) : nullptr;
}

anyfer_status anyfer_model_serialise(const anyfer_model* model, anyfer_format format, const char* const* options,
                                     void** data, size_t* bytes) {
  return create(data, ANYFER_INVALID_MODEL, [&] {
    required(bytes, "bytes");
    const std::vector<std::byte> file = serialise(*required(model, "model")->model, format, Options(options));
    void* copy = std::memcpy(operator new(file.size()), file.data(), file.size());
    *bytes = file.size();
    return copy;
  });
}

void anyfer_bytes_free(void* data) { operator delete(data); }

void anyfer_model_free(anyfer_model* model) { delete model; }
