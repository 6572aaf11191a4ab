// The kernel's three kinds of arithmetic, and its activations.
#pragma once

#include "kernel.h"
#include "simd.h"

namespace sba {
namespace {

// `load` and `store` are for values in [-1, 1], as the LSTM's states are. tanh(x) is
// x * P(x^2) / Q(x^2), a minimax fit on [-kFlat, kFlat] that is constant beyond.
struct Fp32 {
  using Value = float;
  using Sums = Vec;
  static constexpr int kRows = kFloatRows;

  static Vec load(const float* values, float = 1) { return at(values); }
  static void store(Vec x, float* values) { at(values) = x; }
  static Vec spread(const float* input) { return splat(*input); }
  static Vec dot(Vec inputs, Vec weights, Vec sums) { return fma(inputs, weights, sums); }
  static Vec real(Vec sums, const Layer&, int) { return sums; }

  // The error is under 4e-7.
  static constexpr float kFlat = 9;
  static constexpr float kP[] = {1, 0.133839801f, 3.49899614e-3f, 2.06612658e-5f, 1.34198261e-8f};
  static constexpr float kQ[] = {1, 0.46717301f, 2.58902069e-2f, 3.29103874e-4f, 7.80473101e-7f};
};

struct Int16 {
  using Value = int16_t;
  using Sums = Ints;
  static constexpr int kRows = kIntegerRows;

  static Vec load(const int16_t* values, float scale = 1.f / kOne) { return widen(values) * scale; }
  static void store(Vec x, int16_t* values) { narrow(x, kOne, values); }
  static Ints spread(const int16_t* inputs) { return splat_32_bits(inputs); }
  static Ints dot(Ints inputs, Ints weights, Ints sums) { return dot2(inputs, weights, sums); }
  static Vec real(Ints sums, const Layer& layer, int output) {
    return to_floats(sums) * at(layer.scales + output);
  }

  // The error is under 1e-4, less than one step of a state, and the fit stays below 1.
  static constexpr float kFlat = 5;
  static constexpr float kP[] = {0.999810107f, 0.101722586f, 6.54927786e-4f};
  static constexpr float kQ[] = {1, 0.434503422f, 1.2639017e-2f};
};

// For the recurrent layers alone, which are four fifths of the work. The rest runs in Int16: in 8
// bits, attention would add as much error again, to save a fourth as much time.
struct Int8 {
  using Value = uint8_t;
  using Sums = Ints;
  static constexpr int kRows = kIntegerRows;

  static Ints spread(const uint8_t* inputs) { return splat_32_bits(inputs); }
  static Ints dot(Ints inputs, Ints weights, Ints sums) { return dot4(inputs, weights, sums); }
  static Vec real(Ints sums, const Layer& layer, int output) {
    const Ints totals = *reinterpret_cast<const Ints*>(layer.totals + output);
    return Int16::real(sums - kByteOffset * totals, layer, output);
  }
};

// Division is slow, so a product of two activations is divided once.
struct Fraction {
  Vec above, below;

  Fraction operator*(Fraction other) const { return {above * other.above, below * other.below}; }
  Vec value() const { return above / below; }
};

// factor * c(stretch * z), with both constants folded into the coefficients when compiled.
template <int Degree, int I = 0>
[[gnu::always_inline]] inline Vec polynomial(const float (&c)[Degree], Vec z, float factor,
                                             float stretch) {
  if constexpr (I + 1 == Degree)
    return splat(factor * c[I]);
  else
    return fma(polynomial<Degree, I + 1>(c, z, factor * stretch, stretch), z, splat(factor * c[I]));
}

template <class P>
[[gnu::always_inline]] inline Fraction tanh(Vec x) {
  x = clamp(x, P::kFlat);
  return {x * polynomial(P::kP, x * x, 1, 1), polynomial(P::kQ, x * x, 1, 1)};
}

// (1 + tanh(x / 2)) / 2
template <class P>
[[gnu::always_inline]] inline Fraction sigmoid(Vec x) {
  x = clamp(x, 2 * P::kFlat);
  const Vec q = polynomial(P::kQ, x * x, 1, 0.25f);
  return {fma(x, polynomial(P::kP, x * x, 0.5f, 0.25f), q), q + q};
}

}  // namespace
}  // namespace sba
