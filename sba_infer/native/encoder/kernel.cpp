// The network's arithmetic, compiled once for each instruction set. P is a precision, and R
// is that of the recurrent layers.
//
// Every row's sums run in the same order whatever rows stand beside it. That is why a text's
// vector has the same bits in any batch and on any number of threads.
#include "kernel.h"

#include "fixed_point.h"
#include "products.h"
#include "search/scan.h"

namespace sba {
namespace {

// What the recurrent layer's outputs and the LSTM's cells are held in.
template <class P>
using Carried = std::conditional_t<kFixed<P>, int16_t, float>;

constexpr size_t kNarrow = 64;  // the ready-made model's width, for which loops are unrolled

// A layer's outputs before its bias, row after row. In int8 each row of inputs has a scale.
template <class P>
[[gnu::flatten]] void products(const Layer layer, const Value<P>* const* inputs, int count,
                               float* outputs, bool last_panel_first = false,
                               const float* scales = nullptr) {
  for (int turn = 0; turn < layer.panels; ++turn) {
    const int panel = last_panel_first ? layer.panels - 1 - turn : turn;
    in_groups<P>(count, [&]<int N>(Rows<N>, int first) {
      Vec sums[N][4];
      multiply<P>(layer, panel, inputs + first, sums);
      const size_t width = layer.panels * kPanel;
      float* row = outputs + first * width + panel * kPanel;
#pragma GCC unroll 8  // or the sums would go by way of the stack
      for (int r = 0; r < N; ++r, row += width) {
        const float scale = kAtOnce<P> == 4 ? scales[first + r] : 1;
#pragma GCC unroll 4
        for (int v = 0; v < 4; ++v) at(row + v * kLanes) = sums[r][v] * scale;
      }
    });
  }
}

// The older precisions add the lanes in order, which is slower, and keep their bits.
template <class P>
inline float total_of(Vec x) {
  return kFixed<P> ? folded<1>(x)[0] : sum(x);
}

void add_bias(const Layer& layer, float scale, float* outputs) {
  for (int i = 0; i < layer.panels * kPanel; i += kLanes)
    at(outputs + i) = fma(at(outputs + i), splat(scale), at(layer.bias + i));
}

template <class P>
void project(const Network& network, const float* const* words, int count, Projection* projections,
             float* work) {
  const Layer& layer = network.input;
  const size_t width = layer.panels * kPanel;
  const Value<P>* inputs[kMostRows] = {};
  float scales[kMostRows] = {};
  for (int r = 0; r < count; ++r) {
    float* padded = work + count * width + size_t(r) * layer.inputs;
    for (int i = 0; i < layer.inputs; ++i) padded[i] = i < network.embedding_size ? words[r][i] : 0;
    inputs[r] = reinterpret_cast<Value<P>*>(padded);
    if constexpr (kInteger<P>)
      scales[r] = quantize(padded, layer.inputs, kOne, reinterpret_cast<int16_t*>(padded));
  }
  products<P>(layer, inputs, count, work);
  for (int r = 0; r < count; ++r, work += width) {
    add_bias(layer, kInteger<P> ? scales[r] : 1, work);
    Value<P>* const values = static_cast<Value<P>*>(projections[r].values);
    if constexpr (kFixed<P>)
      store_gates(work, width, values);
    else if constexpr (kInteger<P>)
      projections[r].scale = quantize(work, width, INT16_MAX, values) / INT16_MAX;
    else
      __builtin_memcpy(values, work, width * sizeof(float));
  }
}

// One text's step in one direction. `carried` is the recurrent layer's output, or null at the
// start. The next token's projection is fetched meanwhile.
template <class P>
void advance(const Projection& token, const Projection& next, int direction, size_t units,
             const Carried<P>* carried, Carried<P>* cells, Value<P>* state) {
  const Value<P>* const own = static_cast<Value<P>*>(token.values) + direction * 4 * units;
  const Value<P>* const ahead = static_cast<Value<P>*>(next.values) + direction * 4 * units;
  const auto gate = [=, scale = token.scale](size_t i, Gate which) {
    i = 4 * i + which * kLanes;
    return P::load(own + i, scale) + (carried ? at(carried + i) : Vec{});
  };
  // Two loops, whose short chains of dependent instructions the CPU can overlap.
  for (size_t i = 0; i < units; i += kLanes) {
    for (size_t line = 0; line < kPanel; line += 64 / sizeof(Value<P>))
      __builtin_prefetch(ahead + 4 * i + line);
    const Vec written = (sigmoid<P>(gate(i, kInputGate)) * tanh<P>(gate(i, kCellGate))).value();
    at(cells + i) =
        carried ? fma(sigmoid<P>(gate(i, kForgetGate)).value(), at(cells + i), written) : written;
  }
  for (size_t i = 0; i < units; i += kLanes)
    P::store((sigmoid<P>(gate(i, kOutputGate)) * tanh<P>(at(cells + i))).value(), state + i);
}

template <>
void advance<Fixed>(const Projection& token, const Projection& next, int direction, size_t units,
                    const int16_t* carried, int16_t* cells, int16_t* state) {
  const int16_t* const own = static_cast<int16_t*>(token.values) + direction * 4 * units;
  const int16_t* const ahead = static_cast<int16_t*>(next.values) + direction * 4 * units;
  if (carried && units == kNarrow)
    step(own, carried, ahead, kNarrow, cells, state);
  else
    step(own, carried, ahead, units, cells, state);
}

// The recurrent layer's outputs for some states. `work` has a byte for each of their values.
template <class P, class R>
void carry(const Layer& layer, const Value<P>* const* states, int count, Carried<P>* outputs,
           bool last_panel_first, uint8_t* work) {
  if constexpr (kFixed<P>) {
    const auto gates = layer.inputs == kNarrow ? carry_gates<kNarrow> : carry_gates<0>;
    gates(layer, states, count, outputs, last_panel_first, work);
  } else if constexpr (kAtOnce<R> == 4) {
    // Few states reach 1, so a scale for each takes a third off the error of rounding them.
    const uint8_t* inputs[kMostRows] = {};
    float scales[kMostRows] = {};
    for (int r = 0; r < count; ++r) {
      uint8_t* const bytes = work + size_t(r) * layer.inputs;
      scales[r] = quantize<P>(states[r], layer.inputs, INT8_MAX, bytes) / INT8_MAX;
      inputs[r] = bytes;
    }
    products<R>(layer, inputs, count, outputs, last_panel_first, scales);
  } else {
    products<R>(layer, states, count, outputs, last_panel_first);
  }
}

template <class T>
[[gnu::always_inline]] inline void fetch(const T* values, size_t count) {
  for (size_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(values + i);
}

// The backward direction starts each text at its own last token, so no padding is ever read.
template <class P, class R>
void recur(const Network& network, const Tile& tile, int direction) {
  const Layer& layer = network.recurrent[direction];
  const size_t units = layer.panels * kLanes, gates = 4 * units;
  Carried<P>* const cells = reinterpret_cast<Carried<P>*>(tile.work);
  Carried<P>* const outputs = cells + tile.rows * units;
  uint8_t* const bytes = reinterpret_cast<uint8_t*>(outputs + tile.rows * gates);
  const auto token = [&](int r, int step) {
    return tile.starts[r] + (direction ? tile.lengths[r] - 1 - step : step);
  };
  const auto state = [&](int r, int step) {
    return static_cast<Value<P>*>(tile.states) + (2 * token(r, step) + direction) * units;
  };
  const Value<P>* inputs[kMostRows] = {};
  const Carried<P>* carried[kMostRows] = {};  // the first state is zero
  for (int r = 0; r < tile.rows; ++r)
    fetch(static_cast<Value<P>*>(tile.projections[token(r, 0)].values) + direction * gates, gates);

  for (int step = 0, rows = tile.rows; step < tile.lengths[0]; ++step) {
    while (tile.lengths[rows - 1] <= step) --rows;
    int count = 0;
    for (int r = 0; step && r < rows; ++r) {
      const auto* const opening =
          step == 1 ? static_cast<Carried<P>*>(tile.projections[token(r, 0)].opening) : nullptr;
      carried[r] = opening ? opening + direction * gates : outputs + count * gates;
      if (!opening) inputs[count++] = state(r, step - 1);
    }
    // To and fro, since the panels that a step ends with are still in the nearest cache.
    carry<P, R>(layer, inputs, count, outputs, step % 2, bytes);
    for (int r = 0; r < rows; ++r) {
      const int next = step + 1 < tile.lengths[r] ? step + 1 : step;
      const Projection& own = tile.projections[token(r, step)];
      if (!step && own.opening)
        fetch(static_cast<Carried<P>*>(own.opening) + direction * gates, gates);
      advance<P>(own, tile.projections[token(r, next)], direction, units, carried[r],
                 cells + r * units, state(r, step));
    }
  }
}

template <class P, class R>
void open(const Network& network, const Projection& token, void* opening, float* work) {
  const size_t units = network.recurrent[0].panels * kLanes;
  Carried<P>* const cells = reinterpret_cast<Carried<P>*>(work);
  Value<P>* const state = reinterpret_cast<Value<P>*>(work + units);
  for (int direction = 0; direction < 2; ++direction) {
    advance<P>(token, token, direction, units, nullptr, cells, state);
    carry<P, R>(network.recurrent[direction], &state, 1,
                static_cast<Carried<P>*>(opening) + direction * 4 * units, false,
                reinterpret_cast<uint8_t*>(work + 2 * units));
  }
}

// Leaves each token's logit in tile.attention.
template <class P>
void attend(const Network& network, const Tile& tile) {
  const Layer& layer = network.attention;
  in_groups<P>(tile.starts[tile.rows], [&]<int N>(Rows<N>, int first) {
    const Value<P>* states[N];
    for (int r = 0; r < N; ++r)
      states[r] = static_cast<Value<P>*>(tile.states) + size_t(first + r) * layer.inputs;
    Vec logits[N] = {};
    for (int panel = 0; panel < layer.panels; ++panel) {
      Vec sums[N][4];
      multiply<P>(layer, panel, states, sums);
#pragma GCC unroll 4
      for (int v = 0, i = panel * kPanel; v < 4; ++v, i += kLanes)
#pragma GCC unroll 8
        for (int r = 0; r < N; ++r) {
          const Vec unit = tanh<P>(sums[r][v] + at(layer.bias + i)).value();
          logits[r] = fma(unit, at(network.context + i), logits[r]);
        }
    }
#pragma GCC unroll 8
    for (int r = 0; r < N; ++r) tile.attention[first + r] = total_of<P>(logits[r]);
  });
}

// A vector of what attention weighs: a token's state, whose directions a classifier adds up.
template <class P>
inline Vec state_of(const Network& network, const Tile& tile, size_t token, size_t i) {
  const size_t units = network.recurrent[0].panels * kLanes;
  const Value<P>* state = static_cast<Value<P>*>(tile.states) + 2 * token * units + i;
  return network.classifier ? P::load(state) + P::load(state + units) : P::load(state);
}

// Att-BiLSTM's attention.
template <class P>
void attend_to_sums(const Network& network, const Tile& tile) {
  for (int token = 0; token < tile.starts[tile.rows]; ++token) {
    Vec logit = {};
    for (int i = 0; i < network.dense.inputs; i += kLanes) {
      const Vec unit = tanh<P>(state_of<P>(network, tile, token, i)).value();
      logit = fma(unit, at(network.context + i), logit);
    }
    tile.attention[token] = sum(logit);
  }
}

void softmax(float* values, int count) {
  float top = values[0], total = 0;
  for (int i = 1; i < count; ++i) top = values[i] > top ? values[i] : top;
  for (int i = 0; i < count; ++i) total += values[i] = __builtin_expf(values[i] - top);
  for (int i = 0; i < count; ++i) values[i] /= total;
}

template <class P>
void pool(const Network& network, const Tile& tile, int row, Value<P>* output) {
  constexpr int kTogether = kFixed<P> ? kRun / kLanes : 1;  // what the width is a multiple of
  for (int first = 0; first < network.dense.inputs; first += kTogether * kLanes) {
    Vec totals[kTogether] = {};
    for (int token = tile.starts[row]; token < tile.starts[row + 1]; ++token)
      for (int v = 0; v < kTogether; ++v)
        totals[v] = fma(splat(tile.attention[token]),
                        state_of<P>(network, tile, token, first + v * kLanes), totals[v]);
    for (int v = 0; v < kTogether; ++v)
      P::store(network.classifier ? tanh<P>(totals[v]).value() : clamp(totals[v], 1),
               output + first + v * kLanes);
  }
}

// Centres and scales a vector, after which Pearson's r is a dot product. Its padding is zero.
template <class P>
void standardize(float* padded, int size) {
  Vec total = {}, squares = {};
  for (int i = 0; i < size; i += kLanes) total += at(padded + i);
  const float mean = total_of<P>(total) / size;
  for (int i = 0; i < size; ++i) padded[i] -= mean;
  for (int i = 0; i < size; i += kLanes) squares = fma(at(padded + i), at(padded + i), squares);
  const float norm = __builtin_sqrtf(total_of<P>(squares));
  const float scale = 1 / (norm > 1e-12f ? norm : 1e-12f);
  for (int i = 0; i < size; ++i) padded[i] *= scale;
}

// From the LSTM's states to the vectors.
template <class P>
void summarize(const Network& network, const Tile& tile) {
  (network.classifier ? attend_to_sums<P> : attend<P>)(network, tile);

  const size_t width = network.dense.inputs;
  const Value<P>* pooled[kMostRows] = {};
  for (int r = 0; r < tile.rows; ++r) {
    Value<P>* const output = reinterpret_cast<Value<P>*>(tile.work + r * width);
    softmax(tile.attention + tile.starts[r], tile.lengths[r]);
    pool<P>(network, tile, r, output);
    pooled[r] = output;
  }

  float* outputs = tile.work + tile.rows * width;
  products<P>(network.dense, pooled, tile.rows, outputs);
  for (int r = 0; r < tile.rows; ++r, outputs += network.dense.panels * kPanel) {
    add_bias(network.dense, 1, outputs);
    (network.classifier ? softmax : standardize<P>)(outputs, network.dimension);
    __builtin_memcpy(tile.vectors[r], outputs, network.dimension * sizeof(float));
  }
}

template <class P, class R>
void encode(const Network& network, const Tile& tile) {
  for (int direction = 0; direction < 2; ++direction) recur<P, R>(network, tile, direction);
  summarize<P>(network, tile);
}

template <class P, class R = P>
constexpr Kernel kKernel{kLanes,     R::kRows,   sizeof(Value<P>), sizeof(Value<R>), kFixed<P>,
                         project<P>, open<P, R>, encode<P, R>,     scan<Scanning>};

}  // namespace

const Kernels SBA_KERNELS{kKernel<Fp32>, kKernel<Int16>, kKernel<Int16, Int8>,
                          kKernel<Fixed, Int8>};

}  // namespace sba
