#pragma once

// A loadable as a model: a network that has its inputs and outputs, the file as its one constant, and no layers.

#include "backends/device.hpp"
#include "graph/graph.hpp"
#include "graph/network.hpp"

namespace anyfer::dla {

/// What `import` makes of the file. If that fails and this machine has a DLA, cuDLA is offered the file: loadables have
/// no published signature.
Network import_or_load(std::span<const std::byte> file, const std::function<Network()>& import);

bool is_loadable(const Network& network);

/// A graph around one Loadable. Fails unless the shapes are the network's own.
Graph graph_of(const Network& loadable, const std::vector<Shape>& input_shapes);

/// Fails unless a loadable meets a DLA, in its own precision, or another model another device. For another model on a
/// DLA, the message has the command that makes a loadable from it.
void check_pairing(const std::string& path, const Network& network, const DeviceInfo& device,
                   std::optional<Precision> precision);

}  // namespace anyfer::dla
