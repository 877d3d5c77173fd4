#pragma once

#include <map>
#include <mutex>

#include "runtime/plan.hpp"

namespace anyfer {

class Segment;

struct PlanOptions {
  std::map<std::string, Shape> shapes;  ///< By input name. Needed for inputs with unknown dimensions past the first.
  int64_t batch = 0;                    ///< The first dimension of every input; 0 leaves it as declared, or 1.
  std::optional<Precision> precision;   ///< Without one, the device's default.
};

/// The plan for as much of a network as its inputs' shapes decide.
struct SegmentPlan {
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<const Segment> segment;  ///< Null if that is all of it.
};

/// A network and its packed weights. Its functions may be called from any thread, and errors name its file.
class Model {
 public:
  explicit Model(const std::string& path);

  const std::string& path() const { return path_; }
  const Network& network() const { return network_; }

  /// Specialises the model for a device and a set of shapes. Its plans for one device share their weights.
  /// Fails if a shape depends on the data; a Runner takes those models too.
  std::shared_ptr<const Plan> plan(const std::shared_ptr<Device>& device, const PlanOptions& options = {});
  SegmentPlan plan_first_segment(const std::shared_ptr<Device>& device, const PlanOptions& options);

  std::shared_ptr<WeightStore> weights_on(const std::shared_ptr<Device>& device);

 private:
  std::string path_;
  Network network_;
  std::mutex mutex_;
  std::map<const Device*, std::weak_ptr<WeightStore>> weights_;
};

}  // namespace anyfer
