#pragma once

#include "graph/graph.hpp"

namespace anyfer {

/// Whether a device has to copy an image to double its sides, or a 1x1 convolution can repeat the pixels as it reads.
enum class Doubling : uint8_t { copied, free };

/// Replaces the formulas that exporters spell out with the primitives that they stand for.
Graph recognise_patterns(Graph graph);

/// Has convolutions read bytes and sum integers, wherever their input and weights are quantised.
Graph use_integers(Graph graph);

/// Turns each Quantise and Dequantise that is left into arithmetic. Bytes that have several readers are made only once,
/// and a Quantise stays if there is no other arithmetic for it to join.
Graph expand_quantisation(Graph graph);

/// Moves scales, biases, activations and residual additions into the convolutions before them.
Graph fuse_epilogues(Graph graph);

/// Has a 1x1 convolution read a small image, where the graph first enlarges that and joins it to another.
Graph defer_enlarging(Graph graph, Doubling doubling);

/// Makes one convolution of narrow ones that read one image in the same way.
Graph merge_siblings(Graph graph);

/// Gives images whose channels fill no vector some spare ones, which the convolutions after them ignore.
Graph pad_channels(Graph graph);

/// Takes a large mean out of an image before it is rounded, where the next layer would magnify that rounding.
Graph centre_images(Graph graph);

/// Joins neighbouring elementwise operations into programs.
Graph fuse_pointwise(Graph graph);

/// Computes equal elementwise programs once, and has a Concat begin with an earlier one of its first parts, as in
/// DenseNet.
Graph reuse_results(Graph graph);

/// Computes the halves of a joined output as one program, where both are affine in the same values.
Graph stack_affine_parts(Graph graph);

/// An equal graph of fewer steps. Each pass leaves alone what an earlier one could use better.
Graph optimise(Graph graph, Doubling doubling = Doubling::copied);

/// The rewrites that pay only at some sizes, and so must wait until the batch is known.
Graph adapt_to_sizes(Graph graph);

/// Has a detector's levels decoded one by one, before they are joined. It comes last, or optimise would move each
/// sigmoid into a convolution that then writes f32.
Graph decode_by_level(Graph graph);

}  // namespace anyfer
