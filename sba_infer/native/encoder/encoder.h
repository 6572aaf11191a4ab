// Token ids to vectors: feeds a kernel tiles of texts of similar length.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "packing.h"

namespace sba {

class Encoder {
 public:
  // The embedding must outlive the encoder. A token's projection and opening never change, so
  // those of the first ids, which are the most frequent, are kept in at most `table_bytes`. The
  // projections of as many other tokens again are kept when they are first met.
  Encoder(const Weights& weights, const Kernel& kernel, size_t table_bytes);

  size_t dimension() const { return network_.dimension; }

  // Fills one vector for each length and, unless `attention` is null, one weight for each id.
  void encode(std::span<const int32_t> ids, std::span<const int32_t> lengths, int threads,
              float* vectors, float* attention) const;

 private:
  struct Row;
  struct alignas(8) Entry {
    uint32_t place;  // 1 + the token's row in the table, or 0 if it has none
    float scale;
  };

  void encode_tile(std::span<const Row> rows) const;
  void project(std::span<const int32_t> ids, std::byte* values, Projection* projections) const;
  void keep(int32_t id, const Projection& projection) const;
  size_t projection_size() const { return network_.input.panels * 4 * kernel_.lanes; }

  const Kernel& kernel_;
  Buffer<std::byte> packed_, table_values_;
  const Network network_;
  const std::span<const float> embedding_;
  const size_t vocabulary_size_, projection_bytes_, opening_bytes_;
  size_t table_rows_, opening_count_;
  // The table only grows, and takes no lock: a row is written before its entry is.
  std::vector<std::atomic<Entry>> mutable entries_;  // by id
  std::atomic<size_t> mutable rows_used_;
  Buffer<std::byte> openings_;
};

}  // namespace sba
