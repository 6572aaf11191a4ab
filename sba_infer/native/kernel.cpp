// The network's arithmetic, compiled once for each instruction set.
//
// Every row's sums run in the same order whatever rows stand beside it. That is why a text's
// vector has the same bits in any batch and on any number of threads.
#include "kernel.h"

#include "simd.h"

namespace sba {
namespace {

constexpr int kPanel = 4 * kLanes;

template <int N>
struct Rows {};

// Calls body(Rows<N>, first) on groups of rows that cover `count`. The groups are of even size,
// since a lone row would read all the weights for a fraction of the work.
template <int N = kRows, class Body>
inline void in_groups(int count, Body body, int first = 0) {
  for (; count > first; first += N) {
    const int left = count - first, groups = (left + kRows - 1) / kRows;
    if constexpr (N > 1)
      if (left <= groups * (N - 1)) return in_groups<N - 1>(count, body, first);
    body(Rows<N>{}, first);
  }
}

template <int N>
[[gnu::always_inline]] inline void multiply(const Layer& layer, int panel,
                                            const float* const* inputs, Vec (&sums)[N][4]) {
  const float* weights = layer.weights + size_t(panel) * layer.inputs * kPanel;
  Vec held[N][4] = {};  // never addressed, so it stays in registers
  for (int k = 0; k < layer.inputs; ++k, weights += kPanel) {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v)
#pragma GCC unroll 8
      for (int r = 0; r < N; ++r)
        held[r][v] = fma(splat(inputs[r][k]), at(weights + v * kLanes), held[r][v]);
  }
#pragma GCC unroll 8
  for (int r = 0; r < N; ++r)
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) sums[r][v] = held[r][v];
}

void affine(const Layer& layer, const float* const* inputs, int count, float* outputs) {
  for (int panel = 0; panel < layer.panels; ++panel) {
    in_groups(count, [&]<int N>(Rows<N>, int first) {
      Vec sums[N][4];
      multiply(layer, panel, inputs + first, sums);
      for (int r = 0; r < N; ++r) {
        float* output = outputs + size_t(first + r) * layer.panels * kPanel;
        for (int v = 0, i = panel * kPanel; v < 4; ++v, i += kLanes)
          at(output + i) = sums[r][v] + at(layer.bias + i);
      }
    });
  }
}

// The backward direction starts each text at its own last token, so no padding is ever read.
void recur(const Network& network, const Tile& tile, int direction) {
  const Layer& layer = network.recurrent[direction];
  const size_t units = layer.panels * kLanes;
  const float* previous[kMostRows];
  const float* projection[kMostRows];
  float* state[kMostRows] = {};

  for (int step = 0, rows = tile.rows; step < tile.lengths[0]; ++step) {
    while (tile.lengths[rows - 1] <= step) --rows;
    for (int r = 0; r < rows; ++r) {
      const int token = tile.starts[r] + (direction ? tile.lengths[r] - 1 - step : step);
      previous[r] = state[r];
      state[r] = tile.states + (2 * token + direction) * units;
      projection[r] = tile.projections[token] + direction * 4 * units;
    }
    for (int panel = 0; panel < layer.panels; ++panel) {
      in_groups(rows, [&]<int N>(Rows<N>, int first) {
        for (int r = first; r < first + N; ++r)
          for (int i = 0; i < kPanel; i += 16)
            __builtin_prefetch(projection[r] + panel * kPanel + i);
        Vec sums[N][4];
        if (step) multiply(layer, panel, previous + first, sums);  // the first state is zero
        for (int r = 0; r < N; ++r) {
          const auto gate = [&](int g) {
            const Vec input = at(projection[first + r] + panel * kPanel + g * kLanes);
            return step ? input + sums[r][g] : input;
          };
          Vec& cell = at(tile.work + (first + r) * units + panel * kLanes);
          const Vec written = sigmoid(gate(0)) * tanh(gate(2));
          cell = step ? fma(sigmoid(gate(1)), cell, written) : written;
          at(state[first + r] + panel * kLanes) = sigmoid(gate(3)) * tanh(cell);
        }
      });
    }
  }
}

// Leaves each token's logit in tile.attention.
void attend(const Network& network, const Tile& tile) {
  const Layer& layer = network.attention;
  in_groups(tile.starts[tile.rows], [&]<int N>(Rows<N>, int first) {
    const float* states[N];
    for (int r = 0; r < N; ++r) states[r] = tile.states + size_t(first + r) * layer.inputs;
    Vec logits[N] = {};
    for (int panel = 0; panel < layer.panels; ++panel) {
      Vec sums[N][4];
      multiply(layer, panel, states, sums);
      for (int r = 0; r < N; ++r)
        for (int v = 0, i = panel * kPanel; v < 4; ++v, i += kLanes)
          logits[r] = fma(tanh(sums[r][v] + at(layer.bias + i)), at(network.context + i), logits[r]);
    }
    for (int r = 0; r < N; ++r) tile.attention[first + r] = sum(logits[r]);
  });
}

// Att-BiLSTM's attention. The directions are added up, in the forward one's place.
void attend_to_sums(const Network& network, const Tile& tile) {
  const size_t units = network.dense.inputs;
  for (int token = 0; token < tile.starts[tile.rows]; ++token) {
    float* state = tile.states + 2 * token * units;
    Vec logit = {};
    for (size_t i = 0; i < units; i += kLanes)
      logit = fma(tanh(at(state + i) += at(state + units + i)), at(network.context + i), logit);
    tile.attention[token] = sum(logit);
  }
}

void softmax(float* values, int count) {
  float top = values[0], total = 0;
  for (int i = 1; i < count; ++i) top = values[i] > top ? values[i] : top;
  for (int i = 0; i < count; ++i) total += values[i] = __builtin_expf(values[i] - top);
  for (int i = 0; i < count; ++i) values[i] /= total;
}

void pool(const Network& network, const Tile& tile, int row, float* output) {
  const size_t stride = 2 * network.recurrent[0].panels * kLanes;
  for (int i = 0; i < network.dense.inputs; i += kLanes) {
    Vec total = {};
    for (int token = tile.starts[row]; token < tile.starts[row + 1]; ++token)
      total = fma(splat(tile.attention[token]), at(tile.states + token * stride + i), total);
    at(output + i) = network.classifier ? tanh(total) : total;
  }
}

// Centres and scales a vector, after which Pearson's r is a dot product. Its padding is zero.
void standardize(float* padded, int size) {
  Vec total = {}, squares = {};
  for (int i = 0; i < size; i += kLanes) total += at(padded + i);
  const float mean = sum(total) / size;
  for (int i = 0; i < size; ++i) padded[i] -= mean;
  for (int i = 0; i < size; i += kLanes) squares = fma(at(padded + i), at(padded + i), squares);
  const float norm = __builtin_sqrtf(sum(squares)), scale = 1 / (norm > 1e-12f ? norm : 1e-12f);
  for (int i = 0; i < size; ++i) padded[i] *= scale;
}

void encode(const Network& network, const Tile& tile) {
  recur(network, tile, 0);
  recur(network, tile, 1);
  (network.classifier ? attend_to_sums : attend)(network, tile);

  const size_t width = network.dense.inputs;
  const float* pooled[kMostRows];
  for (int r = 0; r < tile.rows; ++r) {
    softmax(tile.attention + tile.starts[r], tile.lengths[r]);
    pool(network, tile, r, tile.work + r * width);
    pooled[r] = tile.work + r * width;
  }

  float* outputs = tile.work + tile.rows * width;
  affine(network.dense, pooled, tile.rows, outputs);
  for (int r = 0; r < tile.rows; ++r, outputs += network.dense.panels * kPanel) {
    (network.classifier ? softmax : standardize)(outputs, network.dimension);
    __builtin_memcpy(tile.vectors[r], outputs, network.dimension * sizeof(float));
  }
}

}  // namespace

const Kernel SBA_KERNEL{kLanes, kRows, affine, encode};

}  // namespace sba
