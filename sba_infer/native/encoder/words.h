// Vectors of 16-bit integers, twice as many as simd.h's vectors have floats. Every operation gives
// the same integers on every instruction set.
#pragma once

#include "simd.h"

namespace sba {
namespace {

constexpr int kWords = 2 * kLanes;

using Words = int16_t __attribute__((vector_size(4 * kLanes), may_alias));
using UnsignedWords = uint16_t __attribute__((vector_size(4 * kLanes), may_alias));
using Quads = int64_t __attribute__((vector_size(4 * kLanes), may_alias));

#if defined(__AVX512F__)
#define SBA_X86(name, a, b) Words(_mm512_##name(__m512i(a), __m512i(b)))
#elif defined(__AVX2__)
#define SBA_X86(name, a, b) Words(_mm256_##name(__m256i(a), __m256i(b)))
#endif

constexpr Words words(int16_t x) { return x + Words{}; }

inline Words& at(int16_t* aligned) { return *reinterpret_cast<Words*>(aligned); }
inline const Words& at(const int16_t* aligned) { return *reinterpret_cast<const Words*>(aligned); }

inline int16_t saturated(int32_t x) {
  return x < INT16_MIN ? INT16_MIN : x > INT16_MAX ? INT16_MAX : x;
}

// a + b, saturated.
inline Words add(Words a, Words b) {
#if defined(SBA_X86)
  return SBA_X86(adds_epi16, a, b);
#elif defined(__aarch64__)
  return vqaddq_s16(a, b);
#else
  for (int i = 0; i < kWords; ++i) a[i] = saturated(a[i] + b[i]);
  return a;
#endif
}

// a * b / 2^15, rounded. They must not both be INT16_MIN.
inline Words times(Words a, Words b) {
#if defined(SBA_X86)
  return SBA_X86(mulhrs_epi16, a, b);
#elif defined(__aarch64__)
  return vqrdmulhq_s16(a, b);
#else
  for (int i = 0; i < kWords; ++i) a[i] = (a[i] * b[i] + (1 << 14)) >> 15;
  return a;
#endif
}

inline Words larger(Words a, Words b) {
#if defined(SBA_X86)  // GCC would compare and blend
  return SBA_X86(max_epi16, a, b);
#else
  return a > b ? a : b;
#endif
}

// |x|, which is unsigned because of INT16_MIN.
inline UnsignedWords size_of(Words x) {
#if defined(__AVX512F__)
  return UnsignedWords(_mm512_maskz_abs_epi16(~0u, __m512i(x)));
#elif defined(__AVX2__)
  return UnsignedWords(_mm256_abs_epi16(__m256i(x)));
#else
  return x < 0 ? -UnsignedWords(x) : UnsignedWords(x);
#endif
}

// -size where x is negative, and size elsewhere. Where x is 0, size must be 0.
inline Words with_sign(Words size, Words x) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return SBA_X86(sign_epi16, size, x);
#else
  return x < 0 ? -size : size;
#endif
}

// Rounds and saturates two vectors. Each 128 bits of the result hold four of a, then four of b.
inline Words shuffled(Vec a, Vec b) {
#if defined(__AVX512F__)
  return SBA_X86(packs_epi32, _mm512_maskz_cvtps_epi32(0xFFFF, a),
                 _mm512_maskz_cvtps_epi32(0xFFFF, b));
#elif defined(__AVX2__)
  return SBA_X86(packs_epi32, _mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b));
#elif defined(__aarch64__)
  return vcombine_s16(vqmovn_s32(vcvtnq_s32_f32(a)), vqmovn_s32(vcvtnq_s32_f32(b)));
#else
  Words both;
  const Vec halves[] = {clamp(a, 1e5f), clamp(b, 1e5f)};
  for (int i = 0; i < kWords; ++i)
    both[i] = saturated(__builtin_lrintf(halves[i / kLanes][i % kLanes]));
  return both;
#endif
}

// Undoes that order, so that all of a come first.
inline Words unshuffled(Words x) {
  const Quads q = Quads(x);
#if defined(__AVX512F__)
  return Words(Quads{q[0], q[2], q[4], q[6], q[1], q[3], q[5], q[7]});
#elif defined(__AVX2__)
  return Words(_mm256_permute4x64_epi64(__m256i(q), 0b11'01'10'00));
#else
  return Words(q);
#endif
}

// Stores integers from -127 to 127 as the bytes that dot4 takes.
inline void narrow(Words x, uint8_t* aligned) {
  using Half = uint8_t __attribute__((vector_size(kWords), may_alias));
  x += kByteOffset;
#if defined(__AVX2__)  // GCC would take twice the instructions
  x = unshuffled(SBA_X86(packus_epi16, x, x));
  __builtin_memcpy(__builtin_assume_aligned(aligned, sizeof(Half)), &x, sizeof(Half));
#else
  *reinterpret_cast<Half*>(aligned) = __builtin_convertvector(x, Half);
#endif
}

}  // namespace
}  // namespace sba
