#pragma once

#include <string_view>

namespace anyfer {

/// For a file that no importer could read: what it seems to be, and what to do.
std::string_view explain_foreign_file(std::string_view content);

}  // namespace anyfer
