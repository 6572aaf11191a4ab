// The kernel's part of a search: scores of queries against stored vectors, compared with floors.
// The queries are the outputs of a layer, and the stored vectors pass through it as inputs.
#pragma once

#include "encoder/products.h"

namespace sba {
namespace {

// Several times as fast as adding the lanes one after another.
template <int Lanes, class Vector>
inline float sum_by_halves(Vector x) {
  if constexpr (Lanes == 4) {
    return (x[0] + x[2]) + (x[1] + x[3]);
  } else {
    typedef float Half __attribute__((vector_size(2 * Lanes)));
    Half halves[2];
    __builtin_memcpy(halves, &x, sizeof x);
    return sum_by_halves<Lanes / 2>(halves[0] + halves[1]);
  }
}

// With so few queries, most of a panel would be padding.
inline void scan_one_by_one(const Scan& scan) {
  using Unaligned = float __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
  const int size = scan.dimension, whole = size / kLanes * kLanes;
  for (size_t row = scan.first; row < scan.last; ++row)
    for (int query = 0; query < scan.count; ++query) {
      const float *a = scan.queries + query * size, *b = scan.vectors + row * size;
      Vec sums = {};
      for (int i = 0; i < whole; i += kLanes)
        sums = fma(Vec(*reinterpret_cast<const Unaligned*>(a + i)),
                   Vec(*reinterpret_cast<const Unaligned*>(b + i)), sums);
      float score = sum_by_halves<kLanes>(sums);
      for (int i = whole; i < size; ++i) score += a[i] * b[i];
      if (score >= scan.floors[query]) scan.nominate(scan.context, query, row);
    }
}

// A vector as values, padded with zeros to whole lanes.
template <class P>
inline void to_values(const float* vector, int size, Value<P>* values) {
  for (int i = 0; i < size; i += kLanes) {
    Vec x = {};
    if (i + kLanes <= size)
      __builtin_memcpy(&x, vector + i, sizeof x);
    else
      __builtin_memcpy(&x, vector + i, (size - i) * sizeof(float));
    P::store(x, values + i);
  }
}

template <class P>
void scan(const Scan& scan) {
  if (scan.count <= 4) return scan_one_by_one(scan);
  constexpr int kAtOnce = sba::kAtOnce<P>;
  const int width = (scan.dimension + kLanes - 1) / kLanes * kLanes;
  const int panels = (scan.count + kPanel - 1) / kPanel;
  float* const scales = scan.work;
  Value<P>* const weights = reinterpret_cast<Value<P>*>(scales + kMostQueries);
  Value<P>* const values = weights + size_t(width) * kMostQueries;
  __builtin_memset(weights, 0, sizeof(Value<P>) * width * panels * kPanel);
  for (int query = 0; query < kMostQueries; ++query) scales[query] = 1.f / kOne / kOne;
  for (int query = 0; query < scan.count; ++query) {
    to_values<P>(scan.queries + size_t(query) * scan.dimension, scan.dimension, values);
    Value<P>* const first = weights + query / kPanel * kPanel * width + query % kPanel * kAtOnce;
    for (int k = 0; k < width; ++k) first[k / kAtOnce * kAtOnce * kPanel + k % kAtOnce] = values[k];
  }
  const Layer layer{weights, nullptr, scales, nullptr, width, panels};

  const Value<P>* inputs[kMostRows];
  for (size_t start = scan.first; start < scan.last; start += kMostRows) {
    const int rows = scan.last - start < kMostRows ? scan.last - start : kMostRows;
    for (int r = 0; r < rows; ++r) {
      to_values<P>(scan.vectors + (start + r) * scan.dimension, scan.dimension, values + r * width);
      inputs[r] = values + r * width;
    }
    for (int panel = 0; panel < panels; ++panel)
      in_groups<P>(rows, [&]<int N>(Rows<N>, int first) {
        Vec scores[N][4];
        multiply<P>(layer, panel, inputs + first, scores);
        for (int v = 0; v < 4; ++v) {
          const int query = panel * kPanel + v * kLanes;
          Vec best = scores[0][v];
          for (int r = 1; r < N; ++r) best = scores[r][v] > best ? scores[r][v] : best;
          for (unsigned lanes = at_least(best, at(scan.floors + query)); lanes; lanes &= lanes - 1)
            for (int r = 0, lane = __builtin_ctz(lanes); r < N; ++r)
              if (scores[r][v][lane] >= scan.floors[query + lane] && query + lane < scan.count)
                scan.nominate(scan.context, query + lane, start + first + r);
        }
      });
  }
}

}  // namespace
}  // namespace sba
