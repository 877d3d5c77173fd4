#pragma once

#include "passes/schedule.hpp"

namespace anyfer {

/// Gives each arena storage its offset, and cuts `after` down to the waits that no other implies.
///
/// Two storages share memory only where the dependencies already put all uses of one before all writes of the other, so
/// branches that run side by side neither race nor wait. Waits are added only beyond `concurrency` such branches.
void plan_memory(Schedule& schedule, int concurrency);

}  // namespace anyfer
