#pragma once

// NumPy's files: .npy holds one array, and .npz is a zip archive of them.

#include <string>
#include <utility>
#include <vector>

#include "core/tensor.hpp"

namespace anyfer {

/// Reads an array of any element type that we have, in either byte order and either memory order. Errors name the file.
Tensor read_npy(const std::string& path);

/// The contents of a .npy file.
std::vector<std::byte> encode_npy(const Tensor& tensor);

/// Replaces the file with an archive in which numpy.load finds each tensor under its name.
void write_npz(const std::string& path, const std::vector<std::pair<std::string, Tensor>>& tensors);

}  // namespace anyfer
