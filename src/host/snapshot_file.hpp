#pragma once

#include <string>
#include <string_view>

#include "host/caller.hpp"
#include "host/snapshot.hpp"

namespace anyfer::host {

std::string to_json_text(const Snapshot& snapshot);
/// A key that is absent has its default, and one that is unknown is ignored.
Snapshot parse_snapshot(std::string_view json);

/// Leaves out home folders, the user's name and GPUs' serial identifiers.
void save_snapshot(const Snapshot& snapshot, const std::string& path, const Caller& caller = this_caller());
Snapshot load_snapshot(const std::string& path);

/// As a snapshot spells them.
std::string name_of(Kind kind);
std::string name_of(Vendor vendor);
std::string name_of(Container container);

}  // namespace anyfer::host
