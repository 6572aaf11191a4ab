// A vector of floats as wide as the instruction set that this file is compiled for.
// Only kernel.cpp includes it. Everything has internal linkage, so that the linker can never hand
// one instruction set's code to another.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace sba {
namespace {

// kRows rows of four vectors of sums fill the registers, with a few left for the operands.
#if defined(__AVX512F__)
constexpr int kLanes = 16, kRows = 6;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kRows = 3;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kRows = 5;
#else
constexpr int kLanes = 4, kRows = 2;
#endif

using Vec = float __attribute__((vector_size(4 * kLanes), may_alias));

inline Vec splat(float x) { return x - Vec{}; }
inline Vec& at(float* aligned) { return *reinterpret_cast<Vec*>(aligned); }
inline const Vec& at(const float* aligned) { return *reinterpret_cast<const Vec*>(aligned); }

inline Vec fma(Vec a, Vec b, Vec c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#else
  return a * b + c;
#endif
}

inline float sum(Vec x) {
  float total = 0;
  for (int i = 0; i < kLanes; ++i) total += x[i];
  return total;
}

// A minimax rational fit on [-9, 9], beyond which tanh rounds to 1. The error is under 4e-7.
inline Vec tanh(Vec x) {
  const Vec high = splat(9), low = splat(-9);
  x = high < x ? high : x;
  x = low > x ? low : x;
  const Vec z = x * x;
  const auto quartic = [z](float c1, float c2, float c3, float c4) {
    return fma(fma(fma(fma(splat(c4), z, splat(c3)), z, splat(c2)), z, splat(c1)), z, splat(1));
  };
  return x * quartic(0.133839801f, 3.49899614e-3f, 2.06612658e-5f, 1.34198261e-8f) /
         quartic(0.46717301f, 2.58902069e-2f, 3.29103874e-4f, 7.80473101e-7f);
}

inline Vec sigmoid(Vec x) { return fma(tanh(x * 0.5f), splat(0.5f), splat(0.5f)); }

}  // namespace
}  // namespace sba
