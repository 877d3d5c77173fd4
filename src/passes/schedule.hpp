#pragma once

#include <vector>

#include "graph/graph.hpp"
#include "graph/step.hpp"
#include "passes/optimise.hpp"

namespace anyfer {

/// A block of memory that operands look into.
struct Storage {
  enum class Kind : uint8_t { input, output, constant, arena };
  Kind kind = Kind::arena;
  size_t bytes = 0;
  int index = 0;            ///< Of the graph's input or output, or in Schedule::constants.
  size_t arena_offset = 0;  ///< Set by plan_memory.
};

/// A graph as steps on memory, for any back end.
struct Schedule {
  std::vector<Step> steps;
  std::vector<std::vector<int>> after;  ///< For each step, the earlier steps that it must wait for.
  std::vector<Storage> storages;
  std::vector<Tensor> constants;
  size_t arena_bytes = 0;
};

/// Fuses the graph and lays it out, but leaves its memory to plan_memory.
Schedule make_steps(Graph graph, Precision precision, Doubling doubling = Doubling::copied);

/// The same with its memory planned. `concurrency` is the number of steps that may run at once.
Schedule make_schedule(const Graph& graph, Precision precision, int concurrency);

}  // namespace anyfer
