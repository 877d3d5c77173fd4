#include "support/ffmpeg.hpp"

#include <cstdlib>
#include <sstream>

#include "core/error.hpp"
#include "core/process.hpp"

namespace anyfer::testing {
namespace {

std::string output_of(const std::vector<std::string>& command) {
  const ProcessResult result = run_process(command, 300);
  if (!result.end || result.end->exit_code != 0 || !result.errors.empty()) fail("{}: {}", command[0], result.errors);
  return result.output;
}

}  // namespace

bool has_ffmpeg() {
  static const bool is_there =
      !output_of({"sh", "-c", "command -v ffmpeg >/dev/null && command -v ffprobe || :"}).empty();
  if (!is_there && std::getenv("CI")) ADD_FAILURE() << "CI needs ffmpeg";
  return is_there;
}

std::string make_video(const std::string& path, const std::string& graph, std::vector<std::string> options) {
  options.insert(options.begin(), {"ffmpeg", "-v", "error", "-f", "lavfi", "-i", graph});
  options.push_back("file:" + path);
  output_of(options);
  return path;
}

std::string moving_square(int frames) {
  return text("color=black:s=128x64:r=10,drawbox=64:8:16:16:red:fill,crop=64:64:'64-2*mod(n,20)':0,trim=end_frame={}",
              frames);
}

std::vector<std::string> probe(const std::string& path, const std::string& streams, const std::string& entries) {
  std::istringstream output(output_of({"ffprobe", "-v", "error", "-count_frames", "-select_streams", streams,
                                       "-show_entries", entries, "-of", "csv=p=0", "file:" + path}));
  std::vector<std::string> lines;
  for (std::string line; output >> line;) lines.push_back(line.substr(0, line.find_last_not_of(',') + 1));
  return lines;
}

}  // namespace anyfer::testing
