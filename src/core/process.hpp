#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace anyfer {

struct ProcessEnd {
  int exit_code = 0;  ///< 128 more than `signal` if there is one, as a shell gives it.
  int signal = 0;
};

/// Another program, run without a shell. It is killed if it outlives this object.
class Process {
 public:
  /// The descriptors that become its standard streams. By default it shares ours.
  struct Streams {
    int input = 0, output = 1, errors = 2;
  };

  /// Looks for the first word on the PATH, and fails if it cannot be started. Ctrl-C does not reach one that
  /// `is_detached`.
  Process(std::vector<std::string> command, Streams streams, bool is_detached = false);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  int id() const { return id_; }
  /// Nothing if it still runs after `seconds`.
  std::optional<ProcessEnd> wait(double seconds);

 private:
  int id_ = 0;
  std::optional<ProcessEnd> end_;
};

struct ProcessResult {
  std::optional<ProcessEnd> end;  ///< Nothing if it was killed for passing the time limit.
  std::string output, errors;     ///< The last MiB of each.
};

/// Runs a program with no input, and collects what it prints.
ProcessResult run_process(const std::vector<std::string>& command, double seconds);
/// The same, for as long as `has_time` says so.
ProcessResult run_process(const std::vector<std::string>& command, const std::function<bool()>& has_time);

/// Puts another program in this one's place, with its terminal and signals, or fails.
[[noreturn]] void become_process(std::vector<std::string> command);

}  // namespace anyfer
