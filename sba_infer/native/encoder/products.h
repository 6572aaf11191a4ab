// The matrix product that the network and the search are both made of. P is a precision.
#pragma once

#include "kernel.h"
#include "precisions.h"

namespace sba {
namespace {

constexpr int kPanel = 4 * kLanes;

template <class P>
using Value = typename P::Value;
template <class P>
constexpr int kAtOnce = 4 / sizeof(Value<P>);  // the inputs that one instruction takes
template <class P>
constexpr bool kInteger = kAtOnce<P> > 1;

// Writes the values as integers of which the largest is `top`, and returns that value's size.
template <class P = Fp32, class Integer>
float quantize(const Value<P>* values, int count, int top, Integer* integers) {
  Vec most = splat(1e-30f);  // keeps the scale finite
  for (int i = 0; i < count; i += kLanes)
    most = larger(Vec(Ints(P::load(values + i, 1)) & INT32_MAX), most);
  const float largest = largest_lane(most);
  const float scale = top / largest;
  for (int i = 0; i < count; i += kLanes) narrow(P::load(values + i, 1), scale, integers + i);
  return largest;
}

template <int N>
struct Rows {};

// Calls body(Rows<N>, first) on groups of rows that cover `count`. The groups are of even size,
// since a lone row would read all the weights for a fraction of the work.
template <class P, int N = P::kRows, class Body>
[[gnu::always_inline]] inline void in_groups(int count, Body body, int first = 0) {
  for (; count > first; first += N) {
    const int left = count - first, groups = (left + P::kRows - 1) / P::kRows;
    if constexpr (N > 1)
      if (left <= groups * (N - 1)) return in_groups<P, N - 1>(count, body, first);
    body(Rows<N>{}, first);
  }
}

template <class P, int N>
[[gnu::always_inline]] inline void multiply(const Layer& layer, int panel,
                                            const Value<P>* const* inputs, Vec (&sums)[N][4]) {
  using Sums = typename P::Sums;
  const Sums* weights =
      static_cast<const Sums*>(layer.weights) + size_t(panel) * (layer.inputs / kAtOnce<P>)*4;
  Sums held[N][4] = {};  // never addressed, so it stays in registers
  for (size_t k = 0; k < size_t(layer.inputs); k += kAtOnce<P>, weights += 4) {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      Sums weight = weights[v];
      if constexpr (N > 1 && kInteger<P>) hold(weight);
#pragma GCC unroll 8
      for (int r = 0; r < N; ++r) held[r][v] = P::dot(P::spread(inputs[r] + k), weight, held[r][v]);
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < N; ++r)
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v)
      sums[r][v] = P::real(held[r][v], layer, panel * kPanel + v * kLanes);
}

}  // namespace
}  // namespace sba
