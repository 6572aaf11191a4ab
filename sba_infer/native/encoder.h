// Token ids to vectors: packs the weights for a kernel, and feeds it tiles of similar texts.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "buffer.h"
#include "kernel.h"

namespace sba {

// The instruction sets that this build has and this CPU runs, fastest first.
std::vector<std::string> instruction_sets();

// Row-major, as in a bundle's weights file. The embedding must outlive the encoder.
// A classifier has no attention matrix or bias.
struct Weights {
  size_t embedding_size, hidden_size, attention_size, dimension;
  std::span<const float> embedding, input, recurrent, lstm_bias;
  std::span<const float> attention, attention_bias, context, dense, dense_bias;

  bool classifier() const { return attention.empty(); }
};

class Encoder {
 public:
  // A token's input projection never changes, so those of the first ids, which are the most
  // frequent, are kept in a table of at most `table_bytes`.
  Encoder(const Weights& weights, const std::string& instruction_set, size_t table_bytes);

  size_t dimension() const { return network_.dimension; }

  // Fills one vector for each length and, unless `attention` is null, one weight for each id.
  void encode(std::span<const int32_t> ids, std::span<const int32_t> lengths, int threads,
              float* vectors, float* attention) const;

 private:
  struct Row;

  void pack(const Weights& weights);
  void encode_tile(std::span<const Row> rows) const;
  size_t projection_size() const { return network_.input.panels * 4 * kernel_.lanes; }
  const float* word_vector(size_t id) const { return &embedding_[id * network_.input.inputs]; }

  const Kernel& kernel_;
  std::span<const float> embedding_;
  size_t vocabulary_size_, table_rows_;
  Buffer<float> packed_, table_;
  Network network_;
};

}  // namespace sba
