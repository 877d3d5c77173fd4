#include "vision/video/ffmpeg.hpp"

#include "core/error.hpp"
#include "vision/piped_program.hpp"
#include "vision/text.hpp"

namespace anyfer {
namespace {

/// -fps_mode came with release 5.1, and replaces -vsync.
const char* frame_rate_option() {
  static const char* const option = [] {
    try {
      PipedProgram probe({"ffmpeg", "-fps_mode", "passthrough", "-version"}, {.is_detached = true});
      return probe.finish() == 0 ? "-fps_mode" : "-vsync";
    } catch (const Error&) {
      fail(
          "it is not a JPEG, PNG or WebP image, and video needs the ffmpeg program on the PATH: install the package "
          "ffmpeg, as with `sudo apt install ffmpeg`");
    }
  }();
  return option;
}

}  // namespace

Command ffmpeg_command() {
  frame_rate_option();
  return {"ffmpeg", "-hide_banner", "-nostdin", "-nostats", "-loglevel", "level+info"};
}

Command file_input(const std::string& path) { return {"-protocol_whitelist", "file", "-i", "file:" + path}; }

Command kept_timestamps() {
  return {frame_rate_option(), "passthrough", "-enc_time_base:v", text("1:{}", kTicksPerSecond)};
}

void FfmpegLog::take(const std::string& line) {
  constexpr std::string_view kDuration = "[info]   Duration: ";
  if (line.starts_with(kDuration) && !duration) {
    const std::vector<std::string> parts = split(std::string_view(line).substr(kDuration.size()), ":,");
    if (parts.size() < 3 || !number_in(parts[0])) return;
    duration = *number_in(parts[0]) * 3600 + number_in(parts[1]).value_or(0) * 60 + number_in(parts[2]).value_or(0);
  }
  // Before the level comes at most the sender, as in "[h264 @ 0x55d0] [error] ".
  if (!first_error.empty() || line.starts_with("[info]")) return;
  for (const std::string_view level : {"[error] ", "[fatal] "}) {
    if (const size_t at = line.find(level); at != std::string::npos)
      first_error = trimmed(line.substr(at + level.size()));
  }
}

}  // namespace anyfer
