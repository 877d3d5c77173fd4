#pragma once

#include "runtime/planner.hpp"
#include "runtime/stage.hpp"

namespace anyfer {

/// Makes the later stages of one Runner. Once a count that depends on the data has had two values it is padded, so a
/// further value mostly finds its program planned, and only has its segment lowered.
class StageMaker {
 public:
  explicit StageMaker(std::shared_ptr<ArenaPool> arenas) : arenas_(std::move(arenas)) {}

  /// `known` is as for the Segment.
  std::unique_ptr<SegmentStage> make_after(const SegmentStage& previous, const TensorsByName& known,
                                           const Planner& planner);

  /// Of all its programs. Of their weights, it counts those that are not in `counted` yet.
  size_t bytes(CountedBuffers& counted) const;
  /// Drops the programs that no stage has.
  void forget_unused();

 private:
  /// Which of the lengths differ from the first that came under this name, or have done so before.
  const std::vector<bool>& note_lengths(const std::string& name, const std::vector<int64_t>& lengths);

  struct History {
    std::vector<int64_t> first;
    std::vector<bool> varies;
  };

  std::shared_ptr<ArenaPool> arenas_;
  std::map<std::string, History> histories_;
  std::multimap<std::string, std::shared_ptr<SegmentProgram>>
      programs_;  ///< Those that cannot be shared have an empty key.
};

}  // namespace anyfer
