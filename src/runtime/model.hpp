#pragma once

#include <map>
#include <mutex>
#include <set>

#include "import/cut.hpp"
#include "runtime/planner.hpp"

namespace anyfer {

class ArenaPool;
class Segment;

/// What is left unset follows the options that an engine file was compiled with.
struct PlanOptions {
  std::map<std::string, Shape> shapes;  ///< By input name. Needed for inputs with unknown dimensions past the first.
  int64_t batch = 0;                    ///< The first dimension of every input; 0 leaves it as declared, or 1.
  std::optional<Precision> precision;   ///< Without one, the device's default.
  std::vector<std::string> f32_layers;  ///< Names of layers that stay in f32. `*` stands for any characters.
  std::optional<TuneOptions> tune;      ///< Without it, the only timings used are those that the model already has.
  /// Plans for so many separate runs on those shapes at once. Each input and output holds them one after another along
  /// its first axis, and no item can change another's result.
  int64_t stacked_items = 1;
};

/// From "1x3x640x640", as users write a shape; empty if the text has another form.
Shape parse_dimensions(std::string_view dimensions);

/// The plan for as much of a network as its inputs' shapes decide.
struct SegmentPlan {
  std::shared_ptr<const ExecutionPlan> plan;
  std::shared_ptr<const Segment> segment;  ///< Null if that is all of it.
};

/// A network and its packed weights. Its functions may be called from any thread, and errors name its file.
class Model {
 public:
  /// Where large weights are until a plan packs them: see WeightFiles. In memory they take twice the room, but the
  /// model can still be planned after its files have been written to.
  enum class Weights : uint8_t { in_files, in_memory };

  /// From an engine file, or any format that can be imported.
  explicit Model(const std::string& path, const Cut& cut = {}, Weights weights = Weights::in_files);
  /// From an engine file in memory, which may be freed afterwards. `name` stands for the path.
  Model(std::string name, Bytes engine_file);
  Model(std::string name, Network network);

  const std::string& path() const { return path_; }
  /// All that it was read from: its own file, and any of weights or metadata.
  std::vector<std::string> files() const { return {files_.begin(), files_.end()}; }
  const Network& network() const { return engine_.network; }
  /// How many of its layers convert to or from quantised values, or compute on them.
  size_t quantised_layers() const { return quantised_layers_; }

  /// The shape that each input gets. Dimensions that the options leave open are kUnknownDim.
  std::vector<Shape> input_shapes(const PlanOptions& options) const;
  /// The graph that a plan with these options is made from: the first segment's, if there are several.
  Graph graph(const PlanOptions& options, Doubling doubling = Doubling::copied) const;

  /// Specialises the model for a device and a set of shapes. Its plans for one device share their weights, and a plan
  /// that is still in use is given again.
  SegmentPlan plan_first_segment(const std::shared_ptr<Device>& device, const PlanOptions& options);
  /// For the later segments. They use the timings that the model has, but are not tuned themselves.
  Planner planner(const std::shared_ptr<Device>& device, const PlanOptions& options);

  /// What its executions on a device borrow their working memory from.
  std::shared_ptr<ArenaPool> arenas_on(const std::shared_ptr<Device>& device);

  /// Has these layers run in f32, in every later plan whose precision is left to the device.
  void widen(const std::vector<std::string>& layers);

  /// Where say_once() goes, in place of standard error. Set it before other threads use the model.
  void on_notice(std::function<void(const std::string& line)> notify) { notify_ = std::move(notify); }
  /// Tells the user one line after the model's path, unless the topic has come up before.
  void say_once(const std::string& topic, const std::string& line);

  /// An engine file with these options as its defaults, and with the timings of every plan that was tuned. `metadata`
  /// adds to the model's own, and replaces entries of the same key.
  std::vector<std::byte> serialise(const PlanOptions& options = {},
                                   std::map<std::string, std::string> metadata = {}) const;

 private:
  struct PlanKey {
    const Device* device;  ///< The plan keeps it alive.
    std::vector<Shape> shapes;
    std::optional<Precision> precision;
    std::vector<std::string> f32_layers, widened_layers;
    bool is_tuned;
    int64_t stacked_items;

    bool operator==(const PlanKey&) const = default;
  };

  size_t count_quantised_layers() const;
  /// Dynamic quantisation scales its sums in later layers. The sums overflow f16, and the scales underflow it
  /// unnoticed.
  bool finds_unscaled_sums() const;
  const std::vector<std::string>& f32_layers(const PlanOptions& options) const;
  std::optional<Precision> precision_on(const Device& device, const PlanOptions& options) const;
  std::vector<std::string> widened_layers(const Device& device, const PlanOptions& options) const;
  std::shared_ptr<WeightStore> weights_on(const std::shared_ptr<Device>& device);
  void add_timings(const Timings& measured);
  Timings timings() const;
  std::shared_ptr<const ExecutionPlan> find_in_use(const PlanKey& key);

  std::string path_;
  std::set<std::string> files_;
  Engine engine_;
  size_t quantised_layers_ = count_quantised_layers();
  bool has_unscaled_sums_ = finds_unscaled_sums();
  std::function<void(const std::string&)> notify_;
  mutable std::mutex mutex_;  // Guards the engine's timings and what follows, but is not held while a plan is made.
  std::set<std::string> widened_layers_, said_topics_;
  std::map<const Device*, std::weak_ptr<WeightStore>> weights_;
  std::map<const Device*, std::weak_ptr<ArenaPool>> arenas_;
  std::vector<std::pair<PlanKey, std::weak_ptr<const ExecutionPlan>>> plans_;
};

}  // namespace anyfer
