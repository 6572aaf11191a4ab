// Token ids to vectors: feeds a kernel tiles of texts of similar length.
#pragma once

#include <span>
#include <vector>

#include "packing.h"

namespace sba {

class Encoder {
 public:
  // The embedding must outlive the encoder. A token's projection and opening never change, so
  // those of the first ids, which are the most frequent, are kept in at most `table_bytes`.
  Encoder(const Weights& weights, const Kernel& kernel, size_t table_bytes);

  size_t dimension() const { return network_.dimension; }

  // Fills one vector for each length and, unless `attention` is null, one weight for each id.
  void encode(std::span<const int32_t> ids, std::span<const int32_t> lengths, int threads,
              float* vectors, float* attention) const;

 private:
  struct Row;

  void encode_tile(std::span<const Row> rows) const;
  void project(std::span<const int32_t> ids, std::byte* values, Projection* projections) const;
  size_t projection_size() const { return network_.input.panels * 4 * kernel_.lanes; }

  const Kernel& kernel_;
  Buffer<std::byte> packed_, table_values_;
  const Network network_;
  const std::span<const float> embedding_;
  const size_t vocabulary_size_, projection_bytes_;
  std::vector<Projection> table_;
  Buffer<float> openings_;
};

}  // namespace sba
