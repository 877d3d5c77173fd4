#pragma once

#include <optional>

#include "engine/network_fields.hpp"
#include "graph/network.hpp"
#include "graph/step.hpp"

namespace anyfer {

/// The measured microseconds of each candidate kernel, by the hash of the problem and then by the candidate's name.
using Timings = std::map<uint64_t, std::map<std::string, float>>;

/// What an engine was compiled for. It applies wherever the caller asks for nothing else.
struct EngineDefaults {
  std::map<std::string, Shape> shapes;
  std::optional<Precision> precision;  ///< For the devices that have it.
  std::vector<std::string> f32_layers;
};

/// All that an engine file holds; docs/engine-format.md says how. Nothing in it is tied to a device but the timings.
struct Engine {
  Network network;
  EngineDefaults defaults;
  Timings timings;
};

std::vector<std::byte> encode_engine(const Network& network, const EngineDefaults& defaults, const Timings& timings);
/// Fails with the cause if the file is foreign, truncated, damaged or from a newer release.
Engine decode_engine(Bytes file, const TensorMaker& make_tensor = Tensor::from_bytes);

/// The same container with nothing but timings.
std::vector<std::byte> encode_timings(const Timings& timings);
Timings decode_timings(Bytes file);

}  // namespace anyfer
