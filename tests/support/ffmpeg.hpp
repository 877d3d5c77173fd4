#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace anyfer::testing {

/// Whether ffmpeg and ffprobe are on the PATH. In CI, their absence also fails the test.
bool has_ffmpeg();

/// Makes a video of a filter graph, such as "color=red:s=64x64:d=1", and returns its path. `options` come between that
/// input and the output.
std::string make_video(const std::string& path, const std::string& graph, std::vector<std::string> options = {});

/// A filter graph of 64x64 and 10 frames a second. Frame n has a red square of 16 pixels at x = 2 * (n % 20), y = 8.
std::string moving_square(int frames);

/// What ffprobe says of the chosen streams ("v" or "a"), a line for each stream or frame.
std::vector<std::string> probe(const std::string& path, const std::string& streams, const std::string& entries);

}  // namespace anyfer::testing

#define SKIP_WITHOUT_FFMPEG() \
  if (!anyfer::testing::has_ffmpeg()) GTEST_SKIP() << "no ffmpeg: run ./dev test"
