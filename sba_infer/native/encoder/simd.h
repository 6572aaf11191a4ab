// Vectors as wide as the instruction set that this file is compiled for.
// Only the kernel includes it. Everything has internal linkage, so that the linker can never hand
// one instruction set's code to another.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace sba {
namespace {

// Four vectors of sums for each row fill the registers, with a few left for the operands.
#if defined(__AVX512F__)
constexpr int kLanes = 16, kFloatRows = 6, kIntegerRows = 6;
#elif defined(__AVXVNNI__)
constexpr int kLanes = 8, kFloatRows = 3, kIntegerRows = 3;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kFloatRows = 3, kIntegerRows = 2;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kFloatRows = 5, kIntegerRows = 4;
#else
constexpr int kLanes = 4, kFloatRows = 2, kIntegerRows = 2;
#endif

using Vec = float __attribute__((vector_size(4 * kLanes), may_alias));
using Ints = int32_t __attribute__((vector_size(4 * kLanes), may_alias));
using Shorts = int16_t __attribute__((vector_size(2 * kLanes), may_alias));
using Bytes = uint8_t __attribute__((vector_size(kLanes), may_alias));

inline Vec splat(float x) { return x - Vec{}; }
inline Ints splat_32_bits(const void* memory) {
  int32_t bits;
  __builtin_memcpy(&bits, memory, sizeof bits);
  return bits + Ints{};
}
inline Vec& at(float* aligned) { return *reinterpret_cast<Vec*>(aligned); }
inline const Vec& at(const float* aligned) { return *reinterpret_cast<const Vec*>(aligned); }

inline Vec fma(Vec a, Vec b, Vec c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

// The same for integers. Each lane of a and b holds two of 16 bits, and both products are added.
inline Ints dot2(Ints a, Ints b, Ints c) {
#if defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));  // GCC copies c around the intrinsic
  return c;
#elif defined(__AVX512F__)
  return c + Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
  return c;
#elif defined(__AVX2__)
  return c + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#elif defined(__aarch64__)
  return vmlal_s16(vmlal_s16(c, vmovn_s32(a), vmovn_s32(b)), vshrn_n_s32(a, 16),
                   vshrn_n_s32(b, 16));
#else
  return c + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

// x86 multiplies unsigned bytes by signed ones, so there the bytes of `a` below have this added.
#if defined(__AVX2__)
constexpr int kByteOffset = 128;
#else
constexpr int kByteOffset = 0;
#endif

// The same for four of 8 bits. Without VNNI, x86 adds two products in 16 bits and saturates, so
// the first two bytes of b must add up to at most 128 in size, and so must the last two.
inline Ints dot4(Ints a, Ints b, Ints c) {
#if defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
  return c;
#elif defined(__AVX512F__)
  return dot2(Ints(_mm512_maddubs_epi16(__m512i(a), __m512i(b))), 0x10001 + Ints{}, c);
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
  return c;
#elif defined(__AVX2__)
  return dot2(Ints(_mm256_maddubs_epi16(__m256i(a), __m256i(b))), 0x10001 + Ints{}, c);
#elif defined(__ARM_FEATURE_DOTPROD)
  return vdotq_s32(c, vreinterpretq_s8_s32(b), vreinterpretq_s8_s32(a));
#else
  for (int shift = 0; shift < 32; shift += 8) c += (a << shift >> 24) * (b << shift >> 24);
  return c;
#endif
}

inline Vec to_floats(Ints x) { return __builtin_convertvector(x, Vec); }

inline Vec widen(const int16_t* aligned) {
  const Shorts x = *reinterpret_cast<const Shorts*>(aligned);
#if defined(__AVX512F__)  // GCC would widen each half by itself
  return to_floats(Ints(_mm512_maskz_cvtepi16_epi32(0xFFFF, __m256i(x))));
#elif defined(__AVX2__)
  return to_floats(Ints(_mm256_cvtepi16_epi32(__m128i(x))));
#else
  return to_floats(__builtin_convertvector(x, Ints));
#endif
}

// Rounds x * scale. Adding 1.5 * 2^23 leaves the integer in a float's low bits, and unlike a cast
// is defined for any x.
inline void narrow(Vec x, float scale, int16_t* aligned) {
  const Ints bits = Ints(fma(x, splat(scale), splat(0x1.8p23f)));
  *reinterpret_cast<Shorts*>(aligned) = __builtin_convertvector(bits, Shorts);
}

inline void narrow(Vec x, float scale, uint8_t* aligned) {
  const Ints bits = Ints(fma(x, splat(scale), splat(0x1.8p23f + kByteOffset)));
  Bytes& bytes = *reinterpret_cast<Bytes*>(aligned);
#if defined(__AVX512F__)  // GCC would move each byte by itself
  bytes = Bytes(_mm512_maskz_cvtepi32_epi8(0xFFFF, __m512i(bits)));
#elif defined(__AVX2__)
  const Ints fours = Ints(_mm256_shuffle_epi8(__m256i(bits), _mm256_set1_epi32(0x0C080400)));
  _mm_storel_epi64(
      reinterpret_cast<__m128i*>(&bytes),
      _mm256_castsi256_si128(_mm256_permutevar8x32_epi32(__m256i(fours), __m256i(Ints{0, 4}))));
#else
  bytes = __builtin_convertvector(__builtin_convertvector(bits, Shorts), Bytes);
#endif
}

// Both give b where either is a NaN.
inline Vec larger(Vec a, Vec b) {
#if defined(__AVX512F__)  // GCC would compare and blend
  return _mm512_maskz_max_ps(0xFFFF, a, b);
#elif defined(__AVX2__)
  return _mm256_max_ps(a, b);
#else
  return a > b ? a : b;
#endif
}

inline Vec smaller(Vec a, Vec b) {
#if defined(__AVX512F__)
  return _mm512_maskz_min_ps(0xFFFF, a, b);
#elif defined(__AVX2__)
  return _mm256_min_ps(a, b);
#else
  return a < b ? a : b;
#endif
}

// A NaN in x stays.
inline Vec clamp(Vec x, float limit) { return larger(splat(-limit), smaller(splat(limit), x)); }

// A bit for each lane in which a >= b.
inline unsigned at_least(Vec a, Vec b) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GE_OQ));
#else
  unsigned lanes = 0;
  for (int i = 0; i < kLanes; ++i) lanes |= unsigned(a[i] >= b[i]) << i;
  return lanes;
#endif
}

// Puts a vector in a register. GCC would otherwise load it again for each use, or reorder sums.
template <class Vector>
inline void hold([[maybe_unused]] Vector& x) {
#if defined(__AVX2__)
  asm("" : "+v"(x));
#endif
}

// By halves, and without a branch, since a step of the LSTM waits for it.
template <int Half = kLanes / 2>
inline float largest_lane(Vec x) {
  Vec turned;
  for (int i = 0; i < kLanes; ++i) turned[i] = x[i ^ Half];
  x = larger(x, turned);
  if constexpr (Half == 1)
    return x[0];
  else
    return largest_lane<Half / 2>(x);
}

// In each lane, the sum of every Stride-th lane, itself included.
template <int Stride, int Half = kLanes / 2, class Vector>
inline Vector folded(Vector x) {
  Vector turned;
  for (int i = 0; i < kLanes; ++i) turned[i] = x[i ^ Half];
  if constexpr (Half == Stride)
    return x + turned;
  else
    return folded<Stride, Half / 2>(x + turned);
}

inline float sum(Vec x) {
  float total = 0;
  for (int i = 0; i < kLanes; ++i) total += x[i];
  return total;
}

}  // namespace
}  // namespace sba
