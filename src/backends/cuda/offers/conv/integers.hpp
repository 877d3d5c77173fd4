#pragma once

// What the kernels need of an integer convolution. Those that take a Conv give the plain thing for a float one.

#include "backends/cuda/params/requantisation.hpp"
#include "graph/step.hpp"

namespace anyfer::cuda {

Rounding rounding_of(const Quantisation& bytes);
/// Its steps count from the lowest byte, and so have the bytes' order.
Rounding rounding_for_pools(DType dtype);

/// Without a QuickForm, and for a table of just the convolution's channels.
Requantisation requantisation_of(const Conv& conv);
/// None for a clamp that is folded into the rounding after it.
Activation activation_of(const Conv& conv);
QuickForm quick_form_of(const Conv& conv, const Epilogue& epilogue);
/// What QuickForm::lookup points to, as u16 [256]; empty unless the convolution's form has one.
Tensor quick_lookup(const Conv& conv);
/// Whether a warp with so many columns can store the form's pairs of runs, if it has any.
bool suits_pairs(const Step& step, const QuickForm& form, int warp_columns);

int64_t border_classes(const Conv& conv);
Borders borders_of(const Conv& conv);

/// The weights as kernels multiply them, in f32. Integer ones are whole numbers from -255 to 127: a filter that passes
/// that is negated, and so is its scale.
Tensor summed_weights(const Conv& conv);
/// Whether some of those pass a signed byte, as weights with a zero point can.
bool has_two_parts(const Conv& conv);
/// i8 [part][weight], whose sum they are.
Tensor byte_parts(const Conv& conv);

/// See Requantisation. A row is [group][column tile][channel], in the order of paired_channel for warps of
/// `paired_columns`, if that is not 0. With `sums_bytes`, the biases take out what the input's
/// zero point adds to the sums.
Tensor requantisation_table(const Conv& conv, int tile_columns, int paired_columns, bool sums_bytes,
                            const Borders& borders);

}  // namespace anyfer::cuda
