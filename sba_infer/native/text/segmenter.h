// An exact decoder for pkuseg's CRF models, over tables that are read in place from a mapped file.
// docs/formats.md describes the tables.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "text.h"

namespace sba {

constexpr size_t kTags = 5;
using TagScores = std::array<double, kTags>;

// An open-addressed map from 40-bit keys to 24-bit values. An absent key has the value 0.
class PackedMap {
 public:
  explicit PackedMap(std::span<const uint64_t> slots);

  uint32_t find(uint64_t key) const {
    const uint64_t* slot = home(key);
    while (*slot && *slot >> 24 != key) ++slot;
    return *slot & 0xFFFFFF;
  }

  void prefetch(uint64_t key) const { __builtin_prefetch(home(key)); }

  uint32_t largest_value() const;

 private:
  static constexpr size_t kSpill = 64;  // slots past the last home, so that probes need no wrap

  const uint64_t* home(uint64_t key) const {
    return slots_.data() + (((key * 0x9E3779B97F4A7C15ull >> 32) * (slots_.size() - kSpill)) >> 32);
  }

  std::span<const uint64_t> slots_;
};

// Rows of weights, one group of kTags for each feature template. Rows that are exact in
// ten-thousandths come first, in 16 bits; the others follow in 64.
class WeightRows {
 public:
  WeightRows(std::span<const int16_t> narrow, std::span<const double> wide, size_t templates);

  size_t size() const { return rows_; }
  void prefetch(uint32_t row) const;
  void add(uint32_t row, size_t feature_template, TagScores& scores) const;

 private:
  const int16_t* narrow_;
  const double* wide_;
  size_t width_, narrow_rows_, rows_;
};

struct SegmenterTables {
  std::span<const uint16_t> alphabet;
  std::span<const double> bias, edges, char_weights;
  std::span<const uint8_t> starts_word;
  PackedMap pairs, words, word_pairs, dictionary;
  WeightRows pair_weights, word_weights, word_pair_weights;
  uint32_t dictionary_size;
};

class Segmenter {
 public:
  explicit Segmenter(const SegmenterTables& tables);

  // Cuts a non-empty chunk that holds no space. Word i is bounds[i] to bounds[i + 1].
  void cut(Chars chunk, std::vector<uint32_t>& bounds) const;

 private:
  struct Position;
  struct Lattice;

  void find_features(Chars chunk, Lattice& lattice) const;
  TagScores score(const Position* at, const Lattice& lattice) const;
  void decode(Lattice& lattice, std::vector<uint32_t>& bounds) const;
  bool in_dictionary(const Position* begin, const Position* end) const;
  void merge(Position* text, std::vector<uint32_t>& bounds) const;

  SegmenterTables tables_;
};

}  // namespace sba
