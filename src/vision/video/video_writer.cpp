// Frames reach ffmpeg in the IVF container: a header of 32 bytes, and before each frame its length and timestamp.

#include "vision/video/video_writer.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "vision/text.hpp"

namespace anyfer {
namespace {

constexpr int kMaxSide = UINT16_MAX;

void append(std::vector<uint8_t>& bytes, uint64_t value, int length) {
  for (int index = 0; index < length; ++index) bytes.push_back(value >> 8 * index);
}

Command command_for(const std::string& path, const VideoWriter::Format& format) {
  if (std::max(format.size.width, format.size.height) > kMaxSide)
    fail("{}: a video's sides are at most {}", path, kMaxSide);
  Command command = ffmpeg_command();
  // ffmpeg moves each input to start at zero, which would part a late picture from its sound.
  command +=
      {"-y",       "-xerror", "-itsoffset", text("{:.6f}", format.start_time), "-probesize", "32", "-f", "ivf", "-c:v",
       "rawvideo", "-i",      "pipe:0"};
  if (!format.audio_path.empty()) {
    command += file_input(format.audio_path);
    command += {"-map", "0:v", "-map", "1:a?"};
    // Another container may not take the sound as it is.
    if (extension_of(path) == extension_of(format.audio_path)) command += {"-c:a", "copy"};
  }
  command += kept_timestamps();
  command += extension_of(path) == ".webm" ? Command{"-deadline", "realtime", "-cpu-used", "6"}
                                           : Command{"-preset", "veryfast"};
  // Players need even sides. With B-frames, MP4 gets a wrong duration where the frame rate varies.
  const std::string filters =
      text("pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt709,setsar=r={}:max=10000", format.pixel_aspect);
  return command += {"-vf", filters, "-pix_fmt", "yuv420p", "-colorspace", "bt709", "-bf", "0", "file:" + path};
}

}  // namespace

bool can_write_video(const std::string& path) {
  constexpr std::string_view kExtensions[] = {".mp4", ".m4v", ".mov", ".mkv", ".webm"};
  return std::ranges::count(kExtensions, extension_of(path)) > 0;
}

VideoWriter::VideoWriter(const std::string& path, const Format& format)
    : path_(path),
      program_(command_for(path, format),
               {.on_message = [this](const std::string& line) { log_.take(line); }, .is_detached = true}) {
  std::vector<uint8_t> header{'D', 'K', 'I', 'F', 0, 0, 32, 0, 'R', 'G', 'B', 24};
  append(header, format.size.width, 2);
  append(header, format.size.height, 2);
  append(header, kTicksPerSecond, 4);
  append(header, 1, 4);
  append(header, 0, 8);
  send(header);
}

VideoWriter::~VideoWriter() { program_.finish(); }

void VideoWriter::write(const Image& image, double time) {
  // Matroska counts in milliseconds, and no container takes two frames at one time.
  last_tick_ = std::max<int64_t>(std::llround(time * kTicksPerSecond), last_tick_ + kTicksPerSecond / 1000);
  std::vector<uint8_t> header;
  append(header, image.bytes().size(), 4);
  append(header, last_tick_, 8);
  send(header);
  send(image.bytes());
}

void VideoWriter::send(std::span<const uint8_t> bytes) {
  if (program_.write(bytes)) return;
  finish();
  fail("{}: cannot write: ffmpeg takes no more frames", path_);
}

void VideoWriter::finish() {
  const int exit_code = program_.finish();
  if (!log_.first_error.empty()) fail("{}: cannot write: {}", path_, log_.first_error);
  if (exit_code != 0) fail("{}: cannot write: ffmpeg ended with code {}", path_, exit_code);
}

}  // namespace anyfer
