#include "import/import.hpp"

#include <climits>
#include <filesystem>

#include "core/error.hpp"
#include "core/files.hpp"
#include "import/foreign.hpp"
#include "import/onnx/model.hpp"

namespace anyfer {

Network import_network(const std::string& path) { return import_network(path, read_file(path, INT_MAX)); }

Network import_network(const std::string& path, std::span<const std::byte> bytes) {
  if (bytes.size() > INT_MAX) fail("{}: the file is larger than the 2 GiB that ONNX allows", path);
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return in_context(path, [&] {
    std::optional<Network> network = onnx::read_model(content, std::filesystem::absolute(path).parent_path());
    if (!network) fail("{}", explain_foreign_file(content));
    return std::move(*network);
  });
}

}  // namespace anyfer
