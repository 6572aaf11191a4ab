// A bundle's weights, laid out and rounded for one kernel.
#pragma once

#include <span>

#include "buffer.h"
#include "kernel.h"

namespace sba {

// Row-major, as in a bundle's weights file. A classifier has no attention matrix or bias.
struct Weights {
  size_t embedding_size, hidden_size, attention_size, dimension;
  std::span<const float> embedding, input, recurrent, lstm_bias;
  std::span<const float> attention, attention_bias, context, dense, dense_bias;

  bool classifier() const { return attention.empty(); }
};

// The network points into `memory`. Throws if the weights' shapes or values are impossible.
Network pack(const Weights& weights, const Kernel& kernel, Buffer<std::byte>& memory);

}  // namespace sba
