#version 460
// Reductions, softmax and normalisation. A lane is read anew for each sweep, from the cache. Threads beyond the last
// lane repeat it without storing, so that all reach the barriers.

#include "common.glsl"
#include "floats.glsl"
#include "math.glsl"

shared float exchanged[kThreads];

Lanes p;
int part, source, target;

// Runs the statement that follows with `x` for each element of this thread's part, and `at` for its place in the lane.
#define FOR_EACH_RUN for (int first = part * p.run; first < p.extent; first += p.parts * p.run)
#define FOR_EACH_ELEMENT(statement)                    \
  FOR_EACH_RUN {                                       \
    const Run run = load_from(first);                  \
    [[unroll]] for (int i = 0; i < kRun; ++i) {        \
      const float x = ELEMENT(run, i);                 \
      const int at = first + i;                        \
      if (i < p.run) { statement; }                    \
    }                                                  \
  }

Run load_from(int first) {
  if (p.run == 1) return run_of(load_float(addresses.sources[0], p.source.dtype, source + first * p.source.step));
  return load_run(addresses.sources[0], p.source.dtype, source + first, 1, kRun, 1);
}

Run weights_from(int which, int first) {
  return p.run == 1 ? run_of(load_float(addresses.weights[which], kF32, first))
                    : load_constants(addresses.weights[which], first);
}

float join(int kind, float a, float b) { return kind == kLaneSum ? a + b : kind == kLaneProduct ? a * b : max(a, b); }

// Joins a value from every part of the lane, and gives all of them the result.
float join_parts(int kind, float value) {
  for (int distance = p.part_distance; distance < p.part_distance * p.parts; distance *= 2) {
    barrier();
    exchanged[own_thread()] = value;
    barrier();
    value = join(kind, value, exchanged[own_thread() ^ distance]);
  }
  return value;
}

// The first place of the lane that holds `wanted`, or 0. The parts are joined by halves of 16 bits, which f32 holds.
int find_first(float wanted) {
  int found = p.extent;
  FOR_EACH_ELEMENT(found = x == wanted ? min(found, at) : found)
  const int high = int(-join_parts(kLaneMax, -(found >> 16)));
  found = high << 16 | int(-join_parts(kLaneMax, found >> 16 == high ? -(found & 0xFFFF) : -0xFFFF));
  return found < p.extent ? found : 0;
}

void main() {
  read(p);
  int rest = own_thread();
  const int near = take(rest, p.part_distance);
  part = take(rest, p.parts);
  const int lane = own_group() * quotient(kThreads, p.parts) + rest * p.part_distance + near;
  const bool stores = is_below(lane, p.loop.count);
  const Index index = index_of(p.loop, stores ? lane : 0);
  source = offset_of(p.source.strides, index);
  target = offset_of(p.target.strides, index);

  // The first sweep gives a sum, a product or the largest; the smallest is the largest of the negatives.
  const bool needs_variance = p.kind >= kLaneNormalise;
  const bool is_sum = p.kind == kLaneSum || p.kind == kLaneMean || p.kind == kLaneNorm || needs_variance;
  const int joining = is_sum ? kLaneSum : p.kind == kLaneProduct ? kLaneProduct : kLaneMax;
  const float flip = p.kind == kLaneMin || p.kind == kLaneArgmin ? -1 : 1;
  float result = is_sum ? 0 : p.kind == kLaneProduct ? 1 : -INFINITY;
  FOR_EACH_ELEMENT(result = join(joining, result, (p.kind == kLaneNorm ? x : flip) * x))
  result = flip * join_parts(joining, result);
  if (p.kind == kLaneMean || needs_variance) result /= p.extent;
  if (p.kind == kLaneNorm) result = sqrt(result);

  if (p.kind == kLaneArgmax || p.kind == kLaneArgmin) {
    const int found = find_first(result);
    if (stores && part == 0) OutLong(address_of(addresses.target, target, 8)).value = uvec2(found, 0);
    return;
  }

  float total = 0, weighted = 0;
  if (p.kind >= kLaneSoftmax) {
    FOR_EACH_ELEMENT(
        const float term = needs_variance ? (x - result) * (x - result) : exp(x - result);
        total += term;
        if (p.kind == kLaneExpectation) weighted += term * load_float(addresses.weights[0], kF32, at))
    total = join_parts(kLaneSum, total);
  }
  if (p.kind == kLaneExpectation) result = join_parts(kLaneSum, weighted) / total;
  if (!stores) return;
  if (p.kind > kLaneNormalise) {
    if (part > 0) return;
    const bool spreads = p.kind == kLaneSpread;
    const float deviation = sqrt(total / p.extent + p.epsilon);
    store_float(addresses.target, p.target.dtype, target, spreads ? result - deviation : result);
    store_float(addresses.target, p.target.dtype, target + p.target.step, spreads ? result + deviation : 1 / deviation);
    return;
  }
  if (p.kind != kLaneSoftmax && p.kind != kLaneNormalise) {
    if (part == 0) store_float(addresses.target, p.target.dtype, target, result);
    return;
  }

  FOR_EACH_RUN {
    Run run = load_from(first) - result;
    if (p.kind == kLaneSoftmax) {
      run = Run(exp(run[0]), exp(run[1])) * (1 / total);
    } else {
      run = matrixCompMult(run * inversesqrt(total / p.extent + p.epsilon), weights_from(0, first)) + weights_from(1, first);
      run = Run(activate(p.activation, p.alpha, p.beta, run[0]), activate(p.activation, p.alpha, p.beta, run[1]));
    }
    store_run(addresses.target, p.target.dtype, target + first * p.target.step, p.target.step, p.run, p.target.is_vector, run);
  }
}
