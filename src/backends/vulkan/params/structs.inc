// Each kernel's parameters, for both the host (params.hpp) and the shaders (kernels/common.glsl). Every field is made
// of 32-bit words. Strides and offsets count elements, and a flag is an int.

// Nested loops, innermost first.
STRUCT(Loop)
  INT(rank)
  INT(count)
  ARRAY(int, lengths, 8)
END_STRUCT

// An operand of a Loop, which has a run, a lane or a row of elements at each position.
STRUCT(Strided)
  INT(dtype)
  ARRAY(int, strides, 8)
  INT(step)       // From one of those elements to the next.
  INT(is_vector)  // Whether they are whole, aligned runs.
END_STRUCT

STRUCT(Operation)
  INT(code)  // From the lowest bit: the ScalarOp in 6 bits, the two types in 4 each, the three operands in 5 each.
  FLOAT(literal)
END_STRUCT

// A thread takes a run of up to `run` elements along one axis. On that axis the loop and the strides count runs.
STRUCT(Elementwise)
  FIELD(Loop, loop)
  INT(run)
  INT(run_axis)
  INT(extent)  // Of that axis, in elements.
  FIELD(Strided, target)
  ARRAY(Strided, sources, 6)
  INT(source_count)
  INT(operation_count)
  ARRAY(Operation, program, 16)
END_STRUCT

// Each lane is shared among `parts` threads of a group, which are `part_distance` apart.
STRUCT(Lanes)
  INT(kind)
  FIELD(Loop, loop)
  FIELD(Strided, source)
  FIELD(Strided, target)
  INT(extent)
  INT(run)
  INT(parts)
  INT(part_distance)
  FLOAT(epsilon)
  INT(activation)
  FLOAT(alpha)
  FLOAT(beta)
END_STRUCT

// A gather's loop is over its output. The loops of a scatter and a top-k are over their lanes.
STRUCT(Indexing)
  FIELD(Loop, loop)
  FIELD(Strided, target)
  FIELD(Strided, data)
  FIELD(Strided, indices)
  FIELD(Strided, updates)
  INT(extent)  // Of a lane of the data.
  INT(count)   // Of a lane of the indices.
  INT(combine)
END_STRUCT

// A thread takes `run` elements along the loop's axis 0, which counts those runs. The tables are of InterpolationTap.
STRUCT(Interpolation)
  FIELD(Loop, loop)
  FIELD(Strided, target)
  FIELD(Strided, source)
  FIELD(Strided, rows)
  FIELD(Strided, columns)
  INT(row_taps)
  INT(column_taps)
  INT(run)
  INT(extent)  // Of that axis, in elements.
END_STRUCT

STRUCT(SampledImage)
  FIELD(Strided, channels)
  INT(height)
  INT(width)
  INT(y_stride)
  INT(x_stride)
  INT(points)
END_STRUCT

// The loop is over the queries, and a thread takes a run of the channels of one. The steps of the grid and of the weights are
// from point to point.
STRUCT(GridSampling)
  FIELD(Loop, loop)
  FIELD(Strided, target)
  FIELD(Strided, grid)
  FIELD(Strided, weights)
  ARRAY(SampledImage, images, 4)
  INT(grid_y_stride)
  INT(channels)
  INT(aligns_corners)
  INT(repeats_border)
END_STRUCT

STRUCT(Matrix)
  INT(dtype)
  INT(rows)
  INT(columns)
  INT(row_stride)
  INT(column_stride)
  ARRAY(int, batch_strides, 8)
END_STRUCT

// Attention multiplies `left` by `right`, which is the keys turned over, adds the bias and then weighs the values.
STRUCT(Product)
  FIELD(Loop, batch)
  FIELD(Matrix, left)
  FIELD(Matrix, right)
  FIELD(Matrix, target)
  FIELD(Matrix, values)
  FIELD(Matrix, bias)  // Without rows if there is none.
  FLOAT(scale)
END_STRUCT

STRUCT(Image)
  INT(dtype)
  INT(image_stride)
  INT(y_stride)
  INT(x_stride)
  INT(channel_stride)
  INT(is_vector)  // Whether each group's channels are whole, aligned vectors.
END_STRUCT

// How a window moves along one axis.
STRUCT(Slide)
  INT(inputs)
  INT(outputs)
  INT(size)
  INT(stride)
  INT(dilation)
  INT(start)  // The first tap of the first output: minus the padding.
END_STRUCT

// A Quantisation. Without one, the scale is 0.
STRUCT(Rounding)
  FLOAT(scale)
  FLOAT(inverse)
  FLOAT(zero_point)
  FLOAT(fewest_steps)  // The lowest byte less the zero point.
END_STRUCT

// An IntegerConv.
STRUCT(Roundings)
  FIELD(Rounding, source)
  FIELD(Rounding, residual)
  FIELD(Rounding, sums)
  FIELD(Rounding, gate)
  FIELD(Rounding, gated)
  FIELD(Rounding, activated)
  FIELD(Rounding, target)
END_STRUCT

// A convolution or a pool.
STRUCT(Sliding)
  FIELD(Image, source)
  FIELD(Image, residual)
  FIELD(Image, target)
  FIELD(Slide, y)
  FIELD(Slide, x)
  INT(images)
  INT(groups)
  INT(group_inputs)
  INT(group_outputs)
  INT(pooling)  // 0 for a convolution, 1 for the maximum, 2 for the mean.
  INT(activation)
  FLOAT(alpha)
  FLOAT(beta)
  INT(residual_kind)
  FIELD(Roundings, roundings)
END_STRUCT

// One axis of a tile of outputs, and of the patch of inputs that it reads. kernels/patch.glsl has the layout.
STRUCT(TileAxis)
  INT(outputs)
  INT(tiles)
  INT(taps)    // The window's size, or 1 if it is folded.
  INT(folded)  // The window's size if its taps lie along the depth, as if they were more channels; or 1.
  INT(planes)
  INT(span)  // Of a plane of the patch.
END_STRUCT

// A group of threads sums `slots` pixels by `columns` output channels, in `slices` parts of the depth side by side.
STRUCT(TiledConv)
  FIELD(Sliding, conv)
  FIELD(TileAxis, y)
  FIELD(TileAxis, x)
  INT(slots)
  INT(row_slots)  // Of a row of the tile. Those beyond its outputs are wasted.
  INT(columns)
  INT(column_tiles)
  INT(slices)
  INT(chunks)  // The depth passes through shared memory in this many parts,
  INT(chunk)   // each of this many vectors.
  INT(pitch)   // The vectors from one pixel of the patch to the next.
  INT(has_wide_bytes)  // Whether a source of bytes is also in whole, aligned vectors of 16.
  INT(has_shifts)      // Whether some filter had to be shifted into signed bytes. See kernels/sums.glsl.
END_STRUCT

STRUCT(Letterboxing)
  FIELD(Image, target)
  INT(width)
  INT(height)
  INT(pad_value)
  INT(is_bgr)
  ARRAY(float, mean, 3)
  ARRAY(float, deviation, 3)
END_STRUCT

// A BestClass, whose `extras` are the weights, or an Nms, whose `extras` are the classes. Lists are single columns.
STRUCT(Selection)
  FIELD(Matrix, target)
  FIELD(Matrix, boxes)
  FIELD(Matrix, scores)
  FIELD(Matrix, extras)
  FLOAT(threshold)
  FLOAT(max_overlap)
  INT(across_classes)
  INT(has_centres)
END_STRUCT
