#include "passes/schedule.hpp"

#include "passes/layout.hpp"
#include "passes/plan_memory.hpp"

namespace anyfer {

Schedule make_steps(Graph graph, Precision precision, Doubling doubling) {
  return lay_out(decode_by_level(adapt_to_sizes(optimise(std::move(graph), doubling))), precision);
}

Schedule make_schedule(const Graph& graph, Precision precision, int concurrency) {
  Schedule schedule = make_steps(graph, precision);
  plan_memory(schedule, concurrency);
  return schedule;
}

}  // namespace anyfer
