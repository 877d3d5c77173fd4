#include "passes/schedule.hpp"

#include "passes/layout.hpp"
#include "passes/optimise.hpp"
#include "passes/plan_memory.hpp"

namespace anyfer {

Schedule make_schedule(const Graph& graph, Precision precision, int concurrency) {
  Schedule schedule = lay_out(optimise(graph), precision);
  plan_memory(schedule, concurrency);
  return schedule;
}

}  // namespace anyfer
