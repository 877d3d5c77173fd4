#pragma once

// A detector's options as text. One table serves the command line, engine files and `inspect`.

#include <functional>
#include <map>
#include <span>

#include "vision/detector_options.hpp"

namespace anyfer {

struct Setting {
  std::string name;  ///< The option is --NAME, and the key in an engine's metadata is anyfer.NAME.
  std::string form;  ///< Empty for a flag. The text of a FILE setting is the file's content.
  std::string help;
  std::function<void(DetectorOptions&, const std::string&)> parse;  ///< Fails on text of another form.
  std::function<std::optional<std::string>(const DetectorOptions&)> print;
};

std::span<const Setting> all_settings();

/// Reads the files that `options` name, and takes what they leave unset from the metadata.
DetectorOptions with_stored_settings(DetectorOptions options, const std::map<std::string, std::string>& metadata);

/// The entries for an engine's metadata, of those options that are set.
std::map<std::string, std::string> as_metadata(const DetectorOptions& options);

}  // namespace anyfer
