#include "import/import.hpp"

#include <climits>
#include <filesystem>

#include "core/error.hpp"
#include "core/files.hpp"
#include "import/foreign.hpp"
#include "import/onnx/model.hpp"

namespace anyfer {
namespace {

Network read_network(std::span<const std::byte> bytes, const std::string& folder) {
  if (bytes.size() > INT_MAX) fail("the file is larger than the 2 GiB that ONNX allows");
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  std::optional<Network> network = onnx::read_model(content, folder);
  if (!network) fail("{}", explain_foreign_file(content));
  return std::move(*network);
}

}  // namespace

Network import_network(const std::string& path) { return import_network(path, read_file(path, INT_MAX)); }

Network import_network(const std::string& path, std::span<const std::byte> bytes) {
  return in_context(path, [&] { return read_network(bytes, std::filesystem::absolute(path).parent_path()); });
}

Network import_from_memory(std::span<const std::byte> bytes) { return read_network(bytes, ""); }

}  // namespace anyfer
