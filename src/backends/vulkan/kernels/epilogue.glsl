// What becomes of the sums of a convolution or a pool, a run of channels at a time.

#include "floats.glsl"
#include "math.glsl"

// A pixel is (x, y, image).
int offset_in(Image image, ivec3 pixel, int channel) {
  return pixel.x * image.x_stride + pixel.y * image.y_stride + pixel.z * image.image_stride + channel * image.channel_stride;
}

bool is_inside(Sliding conv, ivec3 pixel) { return both(is_below(pixel.x, conv.x.inputs), is_below(pixel.y, conv.y.inputs)); }

// The input pixel of an output's tap.
ivec3 tap_of(Sliding conv, ivec3 pixel, int tap_x, int tap_y) {
  return ivec3(pixel.x * conv.x.stride + conv.x.start + tap_x * conv.x.dilation,
               pixel.y * conv.y.stride + conv.y.start + tap_y * conv.y.dilation, pixel.z);
}

Run load_channels(Address start, Image image, ivec3 pixel, int channel, int count) {
  return load_run(start, image.dtype, offset_in(image, pixel, channel), image.channel_stride, count, image.is_vector);
}

Run dequantised(Rounding from, Run bytes) { return (bytes - from.zero_point) * from.scale; }

Run load_residual(Sliding conv, ivec3 pixel, int channel, int count) {
  if (conv.residual_kind == 0) return run_of(0);
  const Run run = load_channels(addresses.sources[1], conv.residual, pixel, channel, count);
  return is_byte(conv.residual.dtype) ? dequantised(conv.roundings.residual, run) : run;
}

// A run of one ChannelRow, each of which is `width` long.
Run load_row(int row, int width, int channel) { return load_constants(addresses.weights[1], row * width + channel); }

// An integer convolution's sums are whole numbers until here.
Run scaled_and_biased(Run sums, int width, int channel) {
  const Run scales = load_row(kScales, width, channel), biases = load_row(kBiases, width, channel);
  return Run(fma(sums[0], scales[0], biases[0]), fma(sums[1], scales[1], biases[1]));
}

bool applies(Rounding rounding) { return kHasBytes && rounding.scale != 0; }
vec4 steps_of(Rounding to, vec4 x) { return roundEven(clamp(x * to.inverse, to.fewest_steps, to.fewest_steps + 255)); }
vec4 rounded(Rounding to, vec4 x) { return applies(to) ? steps_of(to, x) * to.scale : x; }

vec4 finish(Sliding conv, vec4 x, vec4 residual) {
  const Roundings to = conv.roundings;
  x = rounded(to.sums, x);
  if (conv.residual_kind == kBeforeActivation) x += residual;
  x = rounded(to.activated, applies(to.gate) ? rounded(to.gated, x) * rounded(to.gate, 1 / (1 + exp(-x))) : activate(conv.activation, conv.alpha, conv.beta, x));
  if (conv.residual_kind == kAfterActivation) x += residual;
  return applies(to.target) ? steps_of(to.target, x) + to.target.zero_point : x;
}

// The sums have their bias.
void finish_run(Sliding conv, ivec3 pixel, int channel, int count, Run sums, Run residual) {
  sums = Run(finish(conv, sums[0], residual[0]), finish(conv, sums[1], residual[1]));
  store_run(addresses.target, conv.target.dtype, offset_in(conv.target, pixel, channel), conv.target.channel_stride, count,
            conv.target.is_vector, sums);
}

// For kernels whose threads each take a run of some neighbouring pixels. Returns whether this thread has one.
bool find_run(Sliding conv, int pixels, out ivec3 pixel, out int group, out int first) {
  int rest = thread_number();
  first = take(rest, ceil_div(conv.group_outputs, kRun)) * kRun;
  group = take(rest, conv.groups);
  pixel.x = take(rest, ceil_div(conv.x.outputs, pixels)) * pixels;
  pixel.y = take(rest, conv.y.outputs);
  pixel.z = rest;
  return rest < conv.images;
}
