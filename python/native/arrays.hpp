#pragma once

// Between the library's tensors and Python's arrays, which arrive by the buffer protocol or DLPack.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <anyfer/anyfer.hpp>

namespace anyfer::python {

namespace nb = nanobind;

using ReadArray = nb::ndarray<nb::ro, nb::c_contig>;
using WrittenArray = nb::ndarray<nb::c_contig>;
using NumpyArray = nb::ndarray<nb::numpy>;

/// NumPy's name, such as "float32".
const char* name_of(anyfer_dtype dtype);
anyfer_dtype dtype_named(const std::string& name);

/// Uses the array's memory. `device` is needed only if that is a GPU's.
Tensor borrow(const ReadArray& array, const Device* device = nullptr);
NumpyArray copy_to_numpy(const Type& type, const void* data);

/// An object with the DLPack methods, for memory that `owner` keeps alive. Without a GPU's index it is the host's.
nb::ndarray<nb::array_api> lend(const Type& type, void* data, nb::handle owner, std::optional<int> gpu);

}  // namespace anyfer::python
