#pragma once

#include "cli/commands.hpp"
#include "runtime/devices.hpp"
#include "runtime/model.hpp"

namespace anyfer::cli {

/// The model and the device that a command works with.
struct Setup {
  std::unique_ptr<Model> model;
  OpenedDevice opened;
  PlanOptions plan_options;

  /// Whether the options and the model between them fix every input's shape.
  bool has_shapes() const;
  /// Says on standard error where and how the plan runs.
  void announce(const Plan& plan) const;
};

/// Reads the model while another thread opens the device, as a GPU takes 300 ms or more to start.
Setup set_up(const std::string& model_path, const SharedArguments& arguments);

}  // namespace anyfer::cli
