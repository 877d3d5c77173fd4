#pragma once

// The module anyfer._native: the library's handles, as thin as can be. python/anyfer/_native.pyi declares it.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"

namespace anyfer::python {

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Messages and a model's names need not be UTF-8.
inline nb::str decoded(const std::string& text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

/// Paths need not be either, so they arrive as bytes.
inline std::string path_of(const nb::bytes& path) {
  std::string text(path.c_str(), path.size());
  if (text.find('\0') != std::string::npos) throw nb::value_error("a path cannot hold a null byte");
  return text;
}

void bind_models(nb::module_& module);
void bind_requests(nb::module_& module);
void bind_detection(nb::module_& module);

}  // namespace anyfer::python
