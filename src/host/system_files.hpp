#pragma once

// Reading /proc, /sys and /etc, where a file that is missing or forbidden is ordinary and reads as empty.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace anyfer::host {

bool exists(const std::string& path);
/// Without white space at either end.
std::string read_text(const std::string& path);
/// Lines of a key, `separator` and a value, each trimmed, and the value without its quotes.
std::map<std::string, std::string> read_fields(const std::string& path, char separator);
std::string link_target(const std::string& path);
/// The names in a folder that start with `prefix`, shortest first, which puts numbers in order.
std::vector<std::string> names_in(const std::string& folder, std::string_view prefix = "");

/// The number that `word` starts with, or 0. It is hexadecimal after "0x".
int64_t number_in(const std::string& word);
/// The parts that are not empty, each trimmed.
std::vector<std::string> split(std::string_view whole, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
inline bool contains(std::string_view whole, std::string_view part) { return whole.find(part) != std::string::npos; }

}  // namespace anyfer::host
