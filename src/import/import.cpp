#include "import/import.hpp"

#include <climits>
#include <filesystem>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "import/foreign.hpp"
#include "import/mmdeploy.hpp"
#include "import/onnx/model.hpp"
#include "import/openvino/model.hpp"
#include "import/tensorflow/model.hpp"
#include "import/tflite/bundle.hpp"
#include "import/tflite/model.hpp"

namespace anyfer {
namespace {

namespace fs = std::filesystem;

Network read_network(std::span<const std::byte> bytes, const onnx::DataFolder& folder, const Companions& companions,
                     const Cut& cut) {
  if (bytes.size() > INT_MAX) fail("the file is larger than the limit of 2 GiB");
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  std::optional<Network> network = tflite::is_bundle(content)    ? tflite::read_bundle(content, "")
                                   : tflite::is_model(content)   ? tflite::read_model(content)
                                   : openvino::is_model(content) ? openvino::read_model(content, companions)
                                                                 : onnx::read_model(content, folder);
  if (network) {
    cut.require_none();
    network->metadata.merge(read_mmdeploy_metadata(*network, companions));
  } else {
    network = tensorflow::read_model(content, companions, cut);
  }
  if (!network) fail("{}", explain_foreign_file(content));
  return std::move(*network);
}

}  // namespace

std::string model_file_at(const std::string& path) {
  std::error_code error;
  // The path of a model in a bundle leads through the bundle's file.
  for (fs::path file = path; !fs::exists(file, error) && file.has_relative_path();) {
    file = file.parent_path();
    if (extension_of(file) == ".task" && fs::is_regular_file(file, error)) return file;
  }
  if (!fs::is_directory(path, error)) return path;
  if (const fs::path saved = fs::path(path) / "saved_model.pb"; fs::exists(saved, error)) return saved;
  std::vector<std::string> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (entry.path().extension() == ".xml" || entry.path().extension() == ".XML") found.push_back(entry.path());
  }
  if (found.size() != 1)
    fail("{}: this folder has no saved_model.pb, and {} .xml files; name the model's file", path, found.size());
  return found[0];
}

Paths companion_names(const std::string& name, const std::string& path) {
  if (extension_of(name) == ".xml") return {fs::path(name).stem().string() + ".bin", "metadata.yaml"};
  if (name == "saved_model.pb") return {"variables/variables.index", "variables/variables.data-00000-of-00001"};
  if (extension_of(name) != ".onnx") return {};
  const std::vector<std::byte> bytes = read_file(path, INT_MAX);
  return onnx::data_files_of({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

Network import_network(const std::string& path, const Cut& cut) {
  const std::string file = model_file_at(path);
  return import_network(path, read_file(file, INT_MAX), cut);
}

Network import_network(const std::string& path, std::span<const std::byte> bytes, const Cut& cut, Paths* files_read,
                       WeightFiles* weight_files) {
  const std::string file = model_file_at(path);
  if (file.size() < path.size() && path.starts_with(file + "/")) {
    return in_context(path, [&] {
      cut.require_none();
      return tflite::read_bundle({reinterpret_cast<const char*>(bytes.data()), bytes.size()},
                                 path.substr(file.size() + 1));
    });
  }
  return in_context(file, [&] {
    const onnx::DataFolder folder{fs::absolute(file).parent_path(), files_read, weight_files, file, bytes};
    return read_network(bytes, folder, companions_of(file, files_read), cut);
  });
}

Network import_from_memory(std::span<const std::byte> bytes, const Companions& companions) {
  return read_network(bytes, {}, companions, {});
}

}  // namespace anyfer
