#pragma once

#include <fmt/base.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace anyfer {

/// A failure that the user can act on: bad input, a missing device, an exhausted limit. The message is one line.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, for files that need not compile all of fmt.
template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_arguments(pattern.get(), fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw Error(text(pattern, args...));
}

/// Runs `work`, and puts "`context`: " before the message of an Error that it throws. A context that would cost time
/// to write may be a function, which is called only then.
template <class Context, class Work>
decltype(auto) in_context(const Context& context, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if constexpr (std::is_invocable_v<Context>) {
      fail("{}: {}", context(), error.what());
    } else {
      fail("{}: {}", std::string_view(context), error.what());
    }
  }
}

}  // namespace anyfer
