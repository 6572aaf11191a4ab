// In place of CUDA's warp matrix functions, with their rules on alignment.
//
// CUDA does not say which lane holds which element, so here they are dealt out as on no GPU. Each
// lane keeps two rows by four columns of the sums, and reads the operands that those need.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "cuda_fp16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major };

inline int row(int nth) { return (5 * (threadIdx.x % 8 * 2 + nth) + 3) % 16; }
inline int column(int nth) { return (7 * (threadIdx.x % 32 / 8 * 4 + nth) + 9) % 16; }

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment;

template <>
struct fragment<matrix_a, 16, 16, 16, half, row_major> {
  float rows[2][16];
};

template <>
struct fragment<matrix_b, 16, 16, 16, half, col_major> {
  float columns[4][16];
};

template <>
struct fragment<accumulator, 16, 16, 16, float> {
  static constexpr int num_elements = 8;
  float x[num_elements];
};

using A = fragment<matrix_a, 16, 16, 16, half, row_major>;
using B = fragment<matrix_b, 16, 16, 16, half, col_major>;
using C = fragment<accumulator, 16, 16, 16, float>;

template <class T>
void check_alignment(const T* matrix, unsigned stride) {
  if (uintptr_t(matrix) % 32 == 0 && stride * sizeof(T) % 16 == 0) return;
  std::fputs("misaligned address\n", stderr);
  std::abort();
}

// A fragment is a thread's own, so only the reads of the matrix are worth a sanitizer's time.
#define UNWATCHED __attribute__((noinline, no_sanitize("address", "thread", "undefined")))

UNWATCHED inline void convert(float* floats, const half* line) {
  for (int k = 0; k < 16; ++k) floats[k] = line[k].value;
}

inline void read_line(float* floats, const half* line) {
  for (int k = 0; k < 4; ++k) ((const volatile uint64_t*)line)[k];  // for the sanitizers to see
  convert(floats, line);
}

inline void load_matrix_sync(A& a, const half* matrix, unsigned stride) {
  check_alignment(matrix, stride);
  for (int r = 0; r < 2; ++r) read_line(a.rows[r], matrix + row(r) * stride);
}

inline void load_matrix_sync(B& b, const half* matrix, unsigned stride) {
  check_alignment(matrix, stride);
  for (int c = 0; c < 4; ++c) read_line(b.columns[c], matrix + column(c) * stride);
}

inline void load_matrix_sync(C& c, const float* matrix, unsigned stride, layout_t) {
  check_alignment(matrix, stride);
  for (int i = 0; i < 8; ++i) c.x[i] = matrix[row(i % 2) * stride + column(i / 2)];
}

inline void fill_fragment(C& c, float value) {
  for (float& x : c.x) x = value;
}

UNWATCHED inline void mma_sync(C& d, const A& a, const B& b, const C& c) {
  for (int i = 0; i < 8; ++i) {
    float sum = c.x[i];
    for (int k = 0; k < 16; ++k) sum += a.rows[i % 2][k] * b.columns[i / 2][k];
    d.x[i] = sum;
  }
}

}  // namespace nvcuda::wmma
