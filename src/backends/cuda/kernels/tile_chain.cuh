#pragma once

// The chain of params/tile_chain.hpp, apart from its inner product. A `Unit` is the warps that take an item together:
//   kWarps, kFragments    how many they are, and how many times 16 rows each has
//   multiply<steps>(sums, the address of the steps' weights, fetch(step, fragment, its four registers))
//   publish_weights()     after each thread has started its copies, and before a barrier
//
// Nothing here may let a warp's lanes part for good, not even a trap: the compiler would then keep no parameter in a
// uniform register.

#include "backends/cuda/kernels/ending.cuh"
#include "backends/cuda/kernels/tile_chain_loads.cuh"
#include "backends/cuda/kernels/tile_chain_products.cuh"

namespace anyfer::cuda {

template <class T>
ANYFER_INLINE T& at_address(uint32_t address) {
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

/// Under SiLU the sum is halved, and x * sigmoid(x) = h + h * tanh(h).
template <Activation::Kind kKind>
ANYFER_INLINE float activate_in_chain(float sum, const Activation& activation) {
  using enum Activation::Kind;
  static_assert(kKind == none || kKind == silu || kKind == clamp || kKind == hard_swish);
  if (kKind == silu) return fmaf(sum, quick_tanh(sum), sum);
  if (kKind == clamp) return fminf(fmaxf(sum, activation.alpha), activation.beta);
  return kKind == hard_swish ? sum * __saturatef(fmaf(sum, 1.0F / 6, 0.5F)) : sum;
}

template <int kCount>
ANYFER_INLINE Vector largest_of(const Vector (&vectors)[kCount]) {
  Vector largest = vectors[0];
#pragma unroll
  for (int other = 1; other < kCount; ++other) {
    for (int i = 0; i < kVectorHalves / 2; ++i) largest.set_pair(i, __hmax2(largest.pair(i), vectors[other].pair(i)));
  }
  return largest;
}

/// The even and the odd bytes are compared apart, as subnormal halves.
template <int kCount>
ANYFER_INLINE Bytes<kVectorBytes> largest_of(const Bytes<kVectorBytes> (&vectors)[kCount]) {
  Vector evens[kCount], odds[kCount];
#pragma unroll
  for (int i = 0; i < 4 * kCount; ++i) {
    evens[i / 4].pairs[i % 4] = vectors[i / 4].words[i % 4] & 0x00FF00FF;
    odds[i / 4].pairs[i % 4] = __byte_perm(vectors[i / 4].words[i % 4], 0, 0x4341);
  }
  const Vector even = largest_of(evens), odd = largest_of(odds);
  Bytes<kVectorBytes> largest;
  for (int i = 0; i < 4; ++i) largest.words[i] = odd.pairs[i] * 256 + even.pairs[i];
  return largest;
}

/// One thread's work on its team's tiles.
template <class Unit, ChainPattern kPattern>
class TileChainThread {
 public:
  ANYFER_INLINE TileChainThread(const TileChain& chain, const Team& team) : chain_(chain), team_(team) {
    // The shuffles keep the compiler from working it all out anew for each item.
    const int lane = threadIdx.x % kWarpThreads, first_row = team.warp % Unit::kWarps * 16;
    const auto own = [&](auto value) { return __shfl_sync(kWholeWarp, value, lane); };
    loaded_word_ = own(team.address + 4 * (first_row + chain_slot(lane % 16)));
    finished_words_ = own(team.address + 4 * (first_row + chain_slot(lane / 4)));
    loaded_vector_ = own(team.address + team.memory + (kIsBytes ? 0 : lane / 16 * kVectorBytes));
    in_quad_ = own(lane % 4);
  }

  ANYFER_INLINE void run() {
    int number = blockIdx.x + team_.number * gridDim.x;
#pragma unroll 1
    for (bool is_first = true;; is_first = false) {
      tile_ = chain_.tile(min(number, chain_.tile_count - 1));
      output_ = static_cast<uint8_t*>(chain_.output.data) +
                int64_t{chain_.output_offset(tile_)} * (kIsBytes || ends_in_bytes() ? 1 : 2);
      load_tile<Element, kPattern.inputs, kPattern.shapes[0].kind == Kind::first>(chain_, team_, tile_, is_first,
                                                                                  watch_);
      if (is_first) {
        __syncthreads();
        if (number >= chain_.tile_count) break;
      } else {
        team_.synchronise();
      }
      run_from<0>();
      number += chain_.teams * gridDim.x;
      if (number >= chain_.tile_count) break;
      team_.synchronise();
    }
    watch_.report(chain_.output.overflow);
  }

 private:
  using Kind = ChainShape::Kind;
  static constexpr bool kIsBytes = kPattern.is_bytes;
  using Element = std::conditional_t<kIsBytes, uint8_t, __half>;
  using Sum = std::conditional_t<kIsBytes, int, float>;
  static constexpr int kElementBytes = sizeof(Element);
  static constexpr int kFragments = Unit::kFragments, kHalves = 2 * kFragments;  // Of eight rows.
  static constexpr int kItemBytes = 4 * 16 * kFragments * Unit::kWarps;          // In a table.

  ANYFER_INLINE bool ends_in_bytes() const { return kPattern.may_end_in_bytes && chain_.ending.exists(); }

  template <int kChannels>
  using Factors = ChainFactors<kChannels, kFragments>;

  template <int kStage>
  ANYFER_INLINE void run_from() {
    constexpr ChainShape kShape = kPattern.shapes[kStage];
    if constexpr (kPattern.has(kStage)) {
      if constexpr (kShape.kind != Kind::handed) {
        if (kStage > 0) team_.synchronise();
        // Or every stage's addresses are hoisted out of the loop over tiles, and registers run short.
        asm volatile("" : "+r"(loaded_word_), "+r"(finished_words_), "+r"(loaded_vector_), "+r"(in_quad_));
        if constexpr (kShape.kind == Kind::max_pool) {
          pool<kStage>();
        } else {
          constexpr unsigned kWarps = Unit::kWarps;
#pragma unroll 1
          for (int item = team_.warp / kWarps; item < chain_.stages[kStage].items; item += team_.warps / kWarps)
            convolve<kStage, kStepChannels>(item * kItemBytes, {});
        }
      }
      run_from<kStage + 1>();
    }
  }

  /// Where a row's results go.
  struct Target {
    int place;
    bool is_in_image;
  };

  template <int kStage>
  ANYFER_INLINE Target target_of(int place, uint32_t position) const {
    const ChainBounds& bounds = chain_.stages[kStage].bounds;
    return {place, bounds.has(position + bounds.shift(tile_))};
  }

  /// Outside the image, a patch holds the padding of the layers that read it.
  template <int kStage, int kRun>
  ANYFER_INLINE void store(Halves<kRun> run, Target target, int channel) const {
    if constexpr (kPattern.has(kStage + 1)) {
      constexpr uint32_t kPadding = kPattern.shapes[kStage + 1].kind == Kind::max_pool ? 0xFC00FC00 : 0;
      for (uint32_t& pair : run.pairs) pair = target.is_in_image ? pair : kPadding;
      if (target.place >= 0) at_address<Halves<kRun>>(team_.address + team_.memory + target.place + 2 * channel) = run;
    } else {
      const bool exists = target.is_in_image && target.place >= 0 && channel < chain_.output_channels;
      if (!ends_in_bytes()) {
        run.store_if(exists, reinterpret_cast<__half*>(output_) + (target.place + channel));
      } else {
        as_bytes<kRun>(chain_.ending.line, run).store_if(exists, output_ + (target.place + channel));
      }
    }
  }

  template <int kStage, int kRun>
  ANYFER_INLINE void store(Bytes<kRun> run, Target target, int channel) const {
    if constexpr (kPattern.has(kStage + 1)) {
      for (uint32_t& word : run.words) word = target.is_in_image ? word : chain_.bytes.stage_paddings[kStage];
      if (target.place >= 0) at_address<Bytes<kRun>>(team_.address + team_.memory + target.place + channel) = run;
    } else {
      run.store_if(target.is_in_image && target.place >= 0 && channel < chain_.output_channels,
                   output_ + (target.place + channel));
    }
  }

  template <int kStage>
  ANYFER_INLINE void pool() {
    constexpr ChainShape kShape = kPattern.shapes[kStage];
    constexpr unsigned kRun = kVectorBytes / kElementBytes, kVectors = kShape.channels / kRun;
    const ChainStage& stage = chain_.stages[kStage];
#pragma unroll 1
    for (int first = team_.warp * kWarpThreads; first < stage.items; first += team_.warps * kWarpThreads) {
      const unsigned item = first + threadIdx.x % kWarpThreads, channel = item % kVectors * kRun;
      const auto word = [&](int table_at) { return shared<int>(table_at)[item / kVectors]; };
      const uint32_t from = team_.address + team_.memory + word(stage.sources_at[0]) + kElementBytes * channel;
      const Target target = target_of<kStage>(word(stage.results_at), word(stage.positions_at));
      Stored<Element, kRun> taps[kShape.taps];
#pragma unroll
      for (int tap = 0; tap < kShape.taps; ++tap)
        taps[tap] = at_address<Stored<Element, kRun>>(from + (tap == 0 ? 0 : stage.offsets[tap]));
      store<kStage>(largest_of(taps), target, channel);
    }
  }

  /// The words of the rows that the thread finishes. `item_at` is the item's start in any table.
  ANYFER_INLINE void read_table(int (&words)[kHalves], int table_at, int item_at) const {
    for (int i = 0; i < kFragments; ++i) {
      const int2 both = at_address<int2>(finished_words_ + item_at + table_at + 4 * 16 * i);
      words[2 * i] = both.x, words[2 * i + 1] = both.y;
    }
  }

  /// Calls visit<piece, length of the run>(half, the run's first channel in the part).
  template <int kColumns, class Visit>
  ANYFER_INLINE void for_each_run(const Visit& visit) const {
    Sums<kColumns>::for_each_piece([&]<int kPiece, int kRun>(int) {
#pragma unroll
      for (int half = 0; half < kHalves; ++half)
        visit.template operator()<kPiece, kRun>(half, 32 * kPiece + in_quad_ * kRun);
    });
  }

  template <int kColumns>
  ANYFER_INLINE void start_at(Sums<kColumns> (&fragments)[kFragments], int bias_at) const {
    for_each_run<kColumns>([&]<int kPiece, int kRun>(int half, int channel) {
      const auto* bias = &at_address<const float4>(team_.address + bias_at + 4 * channel);
#pragma unroll
      for (int i = 0; i < kRun; i += 4) {
        const float4 loaded = bias[i / 4];
        const float four[] = {loaded.x, loaded.y, loaded.z, loaded.w};
        for (int k = 0; k < 4; ++k) fragments[half / 2].sum(kPiece, half % 2, i + k) = four[k];
      }
    });
  }

  /// Integer sums meet their biases when they are finished.
  template <int kColumns>
  ANYFER_INLINE void start_at(Sums<kColumns, int> (&fragments)[kFragments], int) const {
    for (auto& fragment : fragments) fragment.clear();
  }

  /// Calls use<piece>(half, the run's first channel in the part, its results).
  template <int kStage, int kColumns, class Extras, class Use>
  ANYFER_INLINE void finish(Sums<kColumns> (&fragments)[kFragments], int, const Extras& extras, const Use& use) {
    constexpr ChainShape kShape = kPattern.shapes[kStage];
    for_each_run<kColumns>([&]<int kPiece, int kRun>(int half, int channel) {
      Halves<kRun> run = fragments[half / 2].template activated<kPiece, kRun>(half % 2, [&](float sum) {
        return activate_in_chain<kShape.activation>(sum, chain_.stages[kStage].activation);
      });
      if (kShape.may_add) run = run + extras[half][kPiece].template front<kRun>();
      watch_.see(run);
      use.template operator()<kPiece>(half, channel, run);
    });
  }

  template <int kStage, int kColumns, class Extras, class Use>
  ANYFER_INLINE void finish(Sums<kColumns, int> (&fragments)[kFragments], int part, const Extras& extras,
                            const Use& use) {
    constexpr ChainShape kShape = kPattern.shapes[kStage];
    const ChainStage& stage = chain_.stages[kStage];
    Sums<kColumns>::for_each_piece([&]<int kPiece, int kRun>(int) {
      struct alignas(16) Constants {
        float at[kRun];
      };
      const int channel = 32 * kPiece + in_quad_ * kRun;
      const uint32_t table = team_.address + stage.bias_at + 4 * (part * kColumns + channel);
      const auto biases = at_address<Constants>(table), scales = at_address<Constants>(table + 4 * kShape.channels);
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
        float run[kRun];
#pragma unroll
        for (int i = 0; i < kRun; ++i)
          run[i] = fmaf(static_cast<float>(fragments[half / 2].sum(kPiece, half % 2, i)), scales.at[i], biases.at[i]);
        Bytes<kRun> residual;
        for (int i = 0; i < residual.kWords; ++i) residual.words[i] = extras[half][kPiece].pairs[i];
        use.template operator()<kPiece>(
            half, channel, finish_quickly<kShape.form()>(chain_.bytes.forms[kStage], nullptr, run, residual, watch_));
      }
    });
  }

  /// Takes an item through a layer, and through those that it hands its results to. The watch also sees pixels just
  /// outside the image, which at worst widens a layer early.
  template <int kStage, int kHanded>
  ANYFER_INLINE void convolve(int item_at, const Factors<kHanded>& handed) {
    constexpr ChainShape kShape = kPattern.shapes[kStage];
    constexpr bool kHandsOn = kPattern.hands_on(kStage);
    constexpr int kColumns = kShape.columns(), kSources = kShape.taps > 1 ? 1 : kShape.slices;
    const ChainStage& stage = chain_.stages[kStage];
    asm volatile("" : "+r"(in_quad_));

    uint32_t rows[kSources > 0 ? kSources : 1][kFragments];
#pragma unroll
    for (int i = 0; i < kSources * kFragments; ++i) {
      const uint32_t word = loaded_word_ + item_at + stage.sources_at[i / kFragments] + 4 * 16 * (i % kFragments);
      rows[i / kFragments][i % kFragments] = loaded_vector_ + at_address<int>(word);
    }
    int places[kHalves], positions[kHalves], residuals[kHalves];
    const bool adds = kShape.may_add && stage.residuals_at != kChainNowhere;
    if (kShape.may_add) read_table(residuals, adds ? stage.residuals_at : 0, item_at);
    if (!kHandsOn) read_table(places, stage.results_at, item_at), read_table(positions, stage.positions_at, item_at);

    Factors<kShape.channels> factors;
#pragma unroll
    for (int part = 0; part < kShape.channels / kColumns; ++part) {
      Sums<kColumns, Sum> fragments[kFragments];
      start_at(fragments, stage.bias_at + 4 * part * kColumns);
      Vector extras[kHalves][Sums<kColumns>::kPieces] = {};  // Bytes lie in the first pairs.
      for_each_run<kColumns>([&]<int kPiece, int kRun>(int half, int channel) {
        const uint32_t from = team_.address + team_.memory + kElementBytes * (part * kColumns + channel);
        if (adds) extras[half][kPiece].set_front(at_address<Halves<kRun * kElementBytes / 2>>(from + residuals[half]));
      });
      multiply_part<Unit, kShape>(stage, team_.address + stage.weights_at, fragments, part, rows, handed);
      finish<kStage>(fragments, part, extras, [&]<int kPiece>(int half, [[maybe_unused]] int channel, const auto& run) {
        auto* slices = factors.registers + part * kColumns / 16 + 2 * kPiece;
        if constexpr (!kHandsOn) {
          store<kStage>(run, target_of<kStage>(places[half], positions[half]), part * kColumns + channel);
        } else if constexpr (kIsBytes) {
          for (int j = 0; j < sizeof run / 4; ++j) slices[j][half / 2][half % 2] = run.words[j];
        } else {
          for (int j = 0; j < sizeof run / 4; ++j) slices[j / 2][half / 2][j % 2 * 2 + half % 2] = run.pairs[j];
        }
      });
    }
    if constexpr (kHandsOn) convolve<kStage + 1>(item_at, factors);
  }

  const TileChain& chain_;
  const Team& team_;
  uint32_t loaded_word_, finished_words_;  ///< The thread's, in a table at the start of shared memory.
  uint32_t loaded_vector_;                 ///< The thread's, of a pixel at the start of the team's memory.
  int in_quad_;
  Pixel tile_;
  uint8_t* output_ = nullptr;  ///< The tile's corner.
  InfinityWatch watch_;
};

ANYFER_INLINE void copy_constants(int to, int end, const void* from) {
#pragma unroll 2
  for (int at = threadIdx.x * kVectorBytes; at < end - to; at += blockDim.x * kVectorBytes)
    copy_vector(to + at, static_cast<const char*>(from) + at);
}

template <class Unit, ChainPattern kPattern>
ANYFER_INLINE void run_tile_chain(const TileChain& chain) {
  int number = warp_number();
  copy_constants(0, chain.tables_at, chain.weights);
  copy_constants(chain.tables_at, chain.teams_at, chain.tables);
  Unit::publish_weights();
  const int warp = chain.team_warps.take(number);
  const Team team{number, warp, chain.team_warps.value, chain.teams_at + number * chain.team_bytes,
                  __shfl_sync(kWholeWarp, shared_address(), 0)};
  TileChainThread<Unit, kPattern>(chain, team).run();
}

}  // namespace anyfer::cuda
