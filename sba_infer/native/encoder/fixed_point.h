// Version 2 of int8. The LSTM's gates and cells are 16-bit fixed-point numbers, of which a vector
// holds twice as many as of floats, and the activations need no division.
#pragma once

#include <type_traits>

#include "products.h"
#include "words.h"

namespace sba {
namespace {

struct Fixed : Int16 {};

template <class P>
constexpr bool kFixed = std::is_same_v<P, Fixed>;

constexpr int kGateOne = 1 << 10;  // So gates and cells saturate at 32, where tanh is long flat.

// The four vectors of the same units' gates, in PyTorch's order.
enum Gate { kInputGate, kForgetGate, kCellGate, kOutputGate };

inline void store_gates(const float* outputs, size_t count, int16_t* gates) {
  for (size_t i = 0; i < count; i += kWords)
    at(gates + i) = shuffled(clamp(at(outputs + i), 32) * kGateOne,
                             clamp(at(outputs + i + kLanes), 32) * kGateOne);
}

// 1 - tanh(x) is p(x / 2 - 1)^8 for x from 0 to 4, within 6e-4. These are p's coefficients.
constexpr double kRoot[] = {0.65957395, -0.32159479, 0.08290069, 0.01676361, -0.04730582};

struct Polynomial {
  int16_t p[5], at_zero;
};

// The coefficients of a p whose eighth power starts from at most `one`, and the value that it does.
constexpr Polynomial scaled_to(int one) {
  double root = 1;  // the eighth of one / 2^15, by Newton's method
  for (int i = 0; i < 32; ++i) {
    const double fourth = root * root * root * root;
    root *= (7 + one / 32768.0 / (fourth * fourth)) / 8;
  }
  Polynomial k{};
  for (int i = 0; i < 5; ++i) k.p[i] = kRoot[i] * root * 32768 + (kRoot[i] < 0 ? -0.5 : 0.5);
  for (;; --k.p[0]) {
    int value = k.p[0] - k.p[1] + k.p[2] - k.p[3] + k.p[4];
    for (int i = 0; i < 3; ++i) value = (value * value + (1 << 14)) >> 15;
    if ((k.at_zero = value) <= one) return k;
  }
}

// What the activations need, as whole vectors.
struct Constants {
  Words p[5], at_zero, flat[2], top_bit, half, cell_scale;
};

// The vectors stay in memory, as operands. GCC would build each of them again in every call.
template <int One>
[[gnu::always_inline]] inline const Constants& constants() {
  constexpr Polynomial k = scaled_to(One);
  static constexpr Constants table{
      .p = {words(k.p[0]), words(k.p[1]), words(k.p[2]), words(k.p[3]), words(k.p[4])},
      .at_zero = words(k.at_zero),
      .flat = {words((4 << 10) - 1), words((4 << 11) - 1)},
      .top_bit = words(INT16_MIN),
      .half = words(1 << 14),
      .cell_scale = words(2 * kGateOne)};
  const Constants* address = &table;
  asm("" : "+r"(address));
  return *address;
}

// Replaces each x, which has the given number of bits after its point, by One * tanh(x). That is
// exactly 0 at 0. Several are taken in step, since each instruction waits for the one before it.
template <int One, int... Bits>
[[gnu::always_inline]] inline void tanh(Words (&x)[sizeof...(Bits)]) {
  constexpr int kCount = sizeof...(Bits), kBits[] = {Bits...};
  const Constants& k = constants<One>();
  Words y[kCount], p[kCount];
#pragma GCC unroll 4
  for (int n = 0; n < kCount; ++n) {
    const UnsignedWords size = size_of(x[n]), flat = UnsignedWords(k.flat[kBits[n] - 10]);
    y[n] = Words((size < flat ? size : flat) << (14 - kBits[n])) ^ k.top_bit;
    p[n] = k.p[4];
  }
#pragma GCC unroll 7
  for (int i = 3; i >= -3; --i)
#pragma GCC unroll 4
    for (int n = 0; n < kCount; ++n) {
      Words next = i >= 0 ? times(p[n], y[n]) + k.p[i] : times(p[n], p[n]);
      hold(next);
      p[n] = next;
    }
#pragma GCC unroll 4
  for (int n = 0; n < kCount; ++n) x[n] = with_sign(k.at_zero - p[n], x[n]);
}

// One text's step in one direction, from its token's gates and the recurrent layer's, which are
// null at the start. The next token's gates are fetched meanwhile.
[[gnu::always_inline]] inline void step(const int16_t* own, const int16_t* carried,
                                        const int16_t* ahead, size_t units, int16_t* cells,
                                        int16_t* state) {
  const Constants& k = constants<1 << 14>();
  // 2^15 * sigmoid(x) is 2^14 * (1 + tanh(x / 2)), and x / 2 has one more bit after its point.
  const auto sigmoid = [&](Words tanh_of_half) { return add(tanh_of_half, k.half); };
  for (size_t i = 0; i < units; i += kWords) {
    for (size_t line = 0; line < 4 * kWords; line += 32) __builtin_prefetch(ahead + 4 * i + line);
    Words gates[4];
#pragma GCC unroll 4
    for (size_t g = 0, first = 4 * i; g < 4; ++g, first += kWords)
      gates[g] = carried ? add(at(own + first), at(carried + first)) : at(own + first);
    tanh<1 << 14, 11, 11, 10, 11>(gates);
    const Words written = times(sigmoid(gates[kInputGate]), gates[kCellGate]);
    const Words kept = carried ? times(sigmoid(gates[kForgetGate]), at(cells + i)) : Words{};
    at(cells + i) = add(kept, times(written, k.cell_scale));
    at(state + i) = sigmoid(gates[kOutputGate]);
  }
  for (size_t i = 0; i < units; i += kWords) {
    Words squashed[] = {at(cells + i)};
    tanh<kOne, 10>(squashed);
    at(state + i) = times(at(state + i), squashed[0]);
  }
}

// The square of the value that becomes 127 when a state is written as bytes, as large as a byte
// and kStrandNorm allow.
[[gnu::always_inline]] inline float squared_range(const int16_t* state, size_t units) {
  Words sizes = words(128);  // keeps the factor within 16 bits
  Vec squares = {};
  for (size_t run = 0; run < units; run += kRun) {
    Ints own = {};
    for (size_t i = 0; i < kRun; i += kWords) {
      const Words x = at(state + run + i);
      sizes = larger(sizes, Words(size_of(x)));
      own = dot2(Ints(x), Ints(x), own);
    }
    squares = larger(squares, to_floats(folded<2>(own)));
  }
  const Vec size = to_floats(Ints(larger(sizes, Words(Ints(sizes) << 16))) >> 16);
  // Rounding moves each of a strand's 16 values by at most 1/2, and so its norm by at most 2.
  constexpr float kShare = 1.f * INT8_MAX / (kStrandNorm - 2);
  return largest_lane(larger(size * size, squares * (kShare * kShare)));
}

#if defined(__AVX2__) && !defined(__AVX512VNNI__) && !defined(__AVXVNNI__)
// Without VNNI, x86 multiplies bytes into sums of 16 bits, and widening them costs as much again.
// A strand's sum fits 16 bits, so it is widened once. The integers are those of `multiply`.
// One row at a time is fastest, since its sums of both widths then stay in registers.
struct ByteProduct {
  static constexpr int kRows = 1;

  [[gnu::always_inline]] static void run(const Layer& layer, int panel,
                                         const uint8_t* const* inputs, Vec (&sums)[1][4]) {
    const size_t units = layer.inputs;
    const Words* weights = static_cast<const Words*>(layer.weights) + panel * units;
    const UnsignedWords* starts =
        reinterpret_cast<const UnsignedWords*>(layer.starts) + panel * (units / kRun) * 4;
    Ints totals[4] = {};
#pragma GCC unroll 2
    for (size_t run = 0; run < units; run += kRun, starts += 4) {
      UnsignedWords strands[4];
#pragma GCC unroll 8
      for (int k = 0; k < kRun; k += 4, weights += 4) {
        const Ints four = splat_32_bits(inputs[0] + run + k);
#pragma GCC unroll 4
        for (int v = 0; v < 4; ++v) {
          UnsignedWords sum = k ? strands[v] : starts[v];
          sum += UnsignedWords(SBA_X86(maddubs_epi16, four, weights[v]));
          hold(sum);
          strands[v] = sum;
          if (k + 4 == kRun) totals[v] = dot2(Ints(sum), 0x10001 + Ints{}, totals[v]);
        }
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v)
      sums[0][v] = Int16::real(totals[v], layer, panel * kPanel + v * kLanes);
  }
};
#else
struct ByteProduct {
  static constexpr int kRows = Int8::kRows;

  template <int N>
  [[gnu::always_inline]] static void run(const Layer& layer, int panel,
                                         const uint8_t* const* inputs, Vec (&sums)[N][4]) {
    multiply<Int8>(layer, panel, inputs, sums);
  }
};
#endif

// The recurrent layer's gates for some states. `bytes` has room for one for each of their values.
// Units is the layer's width, or 0 if that is not known when this is compiled.
template <size_t Units>
[[gnu::flatten]] void carry_gates(Layer layer, const int16_t* const* states, int count,
                                  int16_t* gates, bool last_panel_first, uint8_t* bytes) {
  if (Units) layer.inputs = Units;
  const size_t units = layer.inputs;
  // Three loops, since each row's chain of instructions is long, and the CPU looks only so far.
  float scales[kMostRows];
  int16_t factors[kMostRows];
  for (int r = 0; r < count; ++r) scales[r] = squared_range(states[r], units);
  for (int r = 0; r < count; ++r) {
    factors[r] = INT8_MAX * 32768.f / __builtin_sqrtf(scales[r]);
    scales[r] = kGateOne * 32768.f / factors[r];
  }
  for (int r = 0; r < count; ++r)
    for (size_t i = 0; i < units; i += kWords)
      narrow(times(at(states[r] + i), words(factors[r])), bytes + r * units + i);

  const int panels = units / kLanes;
  for (int turn = 0; turn < panels; ++turn) {
    const int panel = last_panel_first ? panels - 1 - turn : turn;
    in_groups<ByteProduct>(count, [&]<int N>(Rows<N>, int first) __attribute__((always_inline)) {
      const uint8_t* inputs[N];
      for (int r = 0; r < N; ++r) inputs[r] = bytes + first * units + r * units;
      Vec sums[N][4];
      ByteProduct::run(layer, panel, inputs, sums);
#pragma GCC unroll 8
      for (int r = 0; r < N; ++r) {
        const float scale = scales[first + r];
        int16_t* const row = gates + (first + r) * 4 * units + panel * kPanel;
        at(row) = shuffled(sums[r][0] * scale, sums[r][1] * scale);
        at(row + kWords) = shuffled(sums[r][2] * scale, sums[r][3] * scale);
      }
    });
  }
}

}  // namespace
}  // namespace sba
