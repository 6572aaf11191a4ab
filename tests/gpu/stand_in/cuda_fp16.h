// In place of CUDA's header and keywords: what the kernel needs in order to compile as C++.
#pragma once

#include <cmath>
#include <cstddef>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
// In a section of its own, which is filled with garbage before each block.
#define __shared__ __attribute__((section("block_memory"))) static
#define __syncthreads() barrier(__LINE__)
#define __expf expf

void barrier(int line);

struct Index {
  unsigned x;
};
inline thread_local Index threadIdx, blockIdx;

// As CUDA's, it has no arithmetic of its own here.
struct half {
  _Float16 value;
};
inline half __float2half(float x) { return {_Float16(x)}; }
inline float __half2float(half x) { return x.value; }
inline float __fdividef(float x, float y) { return x / y; }
