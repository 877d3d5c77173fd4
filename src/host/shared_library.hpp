#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <string>

#include "core/error.hpp"

namespace anyfer::host {

/// A driver's library. It is never unloaded, as drivers leave threads running.
class SharedLibrary {
 public:
  /// Fails with the dynamic loader's message.
  explicit SharedLibrary(const char* name) : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) throw Error(dlerror());
  }

  void* address_of(const char* symbol) const {
    void* address = dlsym(handle_, symbol);
    if (!address) throw Error(dlerror());
    return address;
  }

  /// The file that holds `symbol`, with links resolved.
  std::string file_of(const char* symbol) const {
    Dl_info place{};
    dladdr(address_of(symbol), &place);
    return std::filesystem::canonical(place.dli_fname);
  }

  /// Calls a C function that returns a status. The arguments must have the very types that it declares.
  template <class... Args>
  int call(const char* function, Args... arguments) const {
    return reinterpret_cast<int (*)(Args...)>(address_of(function))(arguments...);
  }

 private:
  void* handle_;
};

}  // namespace anyfer::host
