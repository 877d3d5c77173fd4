#pragma once

#include <map>
#include <vector>

#include "core/error.hpp"

namespace anyfer {

/// The roots and all that they need, each after what `needs` lists for it. Fails on a cycle, naming a node by
/// `name_of`. It keeps a stack of its own: a chain may be longer than the call stack allows.
template <class Id, class Needs, class NameOf>
std::vector<Id> dependency_order(const std::vector<Id>& roots, const Needs& needs, const NameOf& name_of) {
  struct Visit {
    Id id;
    std::vector<Id> needed;
    size_t next = 0;
  };
  std::vector<Id> order;
  std::map<Id, bool> is_placed;
  std::vector<Visit> path;
  const auto enter = [&](Id id) {
    const auto [state, is_new] = is_placed.emplace(id, false);
    if (is_new) return path.push_back({id, needs(id)});
    if (!state->second) fail("the graph has a cycle through node {:?}", name_of(id));
  };
  for (const Id& root : roots) {
    for (enter(root); !path.empty();) {
      Visit& visit = path.back();
      if (visit.next < visit.needed.size()) {
        enter(visit.needed[visit.next++]);
        continue;
      }
      is_placed[visit.id] = true;
      order.push_back(visit.id);
      path.pop_back();
    }
  }
  return order;
}

}  // namespace anyfer
