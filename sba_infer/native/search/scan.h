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

inline float dot(const float* a, const float* b, int size) {
  const auto unaligned = [](const float* values) {
    Vec vector;
    __builtin_memcpy(&vector, values, sizeof vector);
    return vector;
  };
  const int whole = size / kLanes * kLanes;
  Vec sums = {};
  for (int i = 0; i < whole; i += kLanes) sums = fma(unaligned(a + i), unaligned(b + i), sums);
  float total = sum_by_halves<kLanes>(sums);
  for (int i = whole; i < size; ++i) total += a[i] * b[i];
  return total;
}

inline void compare(const Scan& scan, int query, size_t row) {
  const size_t size = scan.dimension;
  const float score = dot(scan.queries + query * size, scan.vectors + row * size, size);
  if (score >= scan.floors[query]) scan.nominate(scan.context, query, row, score);
}

// Rounding moved each of a row's values by at most half a step, and each of the query's by one.
inline void scan_bytes(const Scan& scan, int query) {
  using Short = int16_t __attribute__((may_alias));
  const size_t size = scan.dimension;
  const int scale = size <= 1024 ? 8192 : (1 << 23) / size;  // so that no sum overflows
  Short* const values = reinterpret_cast<Short*>(scan.work);
  float margin = size * INT8_MAX;
  for (size_t i = 0; i < size; ++i) {
    const float x = scan.queries[query * size + i];
    values[i] = (x > -1 ? (x < 1 ? x : 1) : -1) * scale;
    margin += __builtin_abs(values[i]) / 2.f;
  }
  for (size_t row = scan.first; row < scan.last; ++row) {
    const int8_t* const bytes = scan.bytes + row * size;
    int32_t sum = 0;
    for (size_t i = 0; i < size; ++i) sum += values[i] * int16_t{bytes[i]};
    if (sum + margin >= scan.floors[query] * (scale * INT8_MAX)) compare(scan, query, row);
  }
}

// Writes a vector as values, padded with zeros to `width`, and returns what 1 stands for.
template <class P>
inline float to_values(const float* vector, int size, int width, float* padded, Value<P>* values) {
  __builtin_memcpy(padded, vector, size * sizeof(float));
  if constexpr (kAtOnce<P> == 4) {
    return quantize(padded, width, INT8_MAX, values) / INT8_MAX;
  } else {
    for (int i = 0; i < width; i += kLanes) P::store(at(padded + i), values + i);
    return kInteger<P> ? 1.f / kOne : 1;
  }
}

// The products in P only rule pairs out. Rounding moves each value by at most half a step, and so a
// score by at most `margin` times the two vectors' steps.
template <class P>
void scan(const Scan& scan) {
  if (scan.count <= 4 && scan.bytes) {
    for (int query = 0; query < scan.count; ++query) scan_bytes(scan, query);
    return;
  }
  if (scan.count <= 4) {  // most of a panel would be padding
    for (size_t row = scan.first; row < scan.last; ++row)
      for (int query = 0; query < scan.count; ++query) compare(scan, query, row);
    return;
  }
  constexpr int kAtOnce = sba::kAtOnce<P>, kOffset = kAtOnce == 4 ? kByteOffset : 0;
  const int size = scan.dimension, width = (size + kLanes - 1) / kLanes * kLanes;
  const int panels = (scan.count + kPanel - 1) / kPanel;
  const float root = __builtin_sqrtf(size), margin = kInteger<P> * root / 2 * (1 + root / 254);

  float* const steps = scan.work;
  int32_t* const totals = reinterpret_cast<int32_t*>(steps + kMostQueries);
  float* const padded = steps + 2 * kMostQueries;
  Value<P>* const values = reinterpret_cast<Value<P>*>(padded + width);
  Value<P>* const weights = values + size_t(width) * kMostRows * kAtOnce;
  __builtin_memset(steps, 0, (2 * kMostQueries + width) * sizeof(float));
  __builtin_memset(weights, 0, sizeof(Value<P>) * width * panels * kPanel);
  for (int query = 0; query < scan.count; ++query) {
    steps[query] = to_values<P>(scan.queries + size_t(query) * size, size, width, padded, values);
    Value<P>* const first = weights + query / kPanel * kPanel * width + query % kPanel * kAtOnce;
    for (int k = 0; k < width; ++k) {
      first[k / kAtOnce * kAtOnce * kPanel + k % kAtOnce] = values[k] - kOffset;
      if constexpr (kOffset) totals[query] += values[k] - kOffset;
    }
  }
  const Layer layer{weights, nullptr, steps, totals, width, panels};

  const Value<P>* inputs[kMostRows];
  float row_steps[kMostRows];
  for (size_t start = scan.first; start < scan.last; start += kMostRows) {
    const int rows = scan.last - start < kMostRows ? scan.last - start : kMostRows;
    for (int r = 0; r < rows; ++r) {
      row_steps[r] =
          to_values<P>(scan.vectors + (start + r) * size, size, width, padded, values + r * width);
      inputs[r] = values + r * width;
    }
    for (int panel = 0; panel < panels; ++panel)
      in_groups<P>(rows, [&]<int N>(Rows<N>, int first) {
        Vec sums[N][4];
        multiply<P>(layer, panel, inputs + first, sums);
        uint64_t reached[N] = {};  // a bit for each of the panel's queries
#pragma GCC unroll 4
        for (int v = 0; v < 4; ++v) {
          const int query = panel * kPanel + v * kLanes;
          const Vec least = fma(at(steps + query), splat(-margin), at(scan.floors + query));
#pragma GCC unroll 8
          for (int r = 0; r < N; ++r) {
            const Vec most = (sums[r][v] + margin) * row_steps[first + r];
            reached[r] |= uint64_t{at_least(most, least)} << v * kLanes;
          }
        }
        for (int r = 0; r < N; ++r)
          for (uint64_t bits = reached[r]; bits; bits &= bits - 1)
            if (const int query = panel * kPanel + __builtin_ctzll(bits); query < scan.count)
              compare(scan, query, start + first + r);
      });
  }
}

// The fastest arithmetic that takes any weights.
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
using Scanning = Int8;
#elif defined(__AVX2__)
using Scanning = Int16;
#else
using Scanning = Fp32;
#endif

}  // namespace
}  // namespace sba
