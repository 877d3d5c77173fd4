#pragma once

#include <string>
#include <string_view>

namespace anyfer {

/// Each byte that is not part of a well-formed sequence becomes U+FFFD.
std::u32string decode_utf8(std::string_view bytes);

std::string encode_utf8(char32_t code_point);

}  // namespace anyfer
