#include "packing.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "check.h"

namespace sba {
namespace {

// For each packed row or column, the one that it comes from, or kPadding.
using Order = std::vector<size_t>;
constexpr size_t kPadding = SIZE_MAX;

size_t round_up(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

Order in_order(size_t size, size_t multiple) {
  Order order(round_up(size, multiple), kPadding);
  for (size_t i = 0; i < size; ++i) order[i] = i;
  return order;
}

void check_weights(const Weights& w) {
  for (size_t size : {w.embedding_size, w.hidden_size, w.attention_size, w.dimension})
    check(size > 0 && size <= 1 << 14, "a layer's size is out of range");
  const size_t gates = 2 * 4 * w.hidden_size, state = w.hidden_size * (w.classifier() ? 1 : 2);
  check(w.embedding.size() % w.embedding_size == 0 && w.input.size() == gates * w.embedding_size &&
            w.recurrent.size() == gates * w.hidden_size && w.lstm_bias.size() == gates &&
            (w.classifier() ? w.attention_size == state
                            : w.attention.size() == w.attention_size * state &&
                                  w.attention_bias.size() == w.attention_size) &&
            w.context.size() == w.attention_size && w.dense.size() == w.dimension * state &&
            w.dense_bias.size() == w.dimension,
        "the weights' shapes do not fit together");
  for (auto values : {w.input, w.recurrent, w.lstm_bias, w.attention, w.attention_bias, w.context,
                      w.dense, w.dense_bias})
    check(std::ranges::all_of(values, [](float x) { return std::isfinite(x); }),
          "a weight is not finite");
}

// What to multiply one output's weights by before they are rounded to 16 bits.
//
// No input exceeds kOne in size, so no partial sum exceeds kOne times the sum of the rounded
// weights' sizes. Rounding adds at most 1/2 to each. The scale holds that product within 32 bits,
// whatever the weights and however many they are.
double int16_scale(std::span<const float> weights) {
  double total = 0, largest = 0;
  for (double weight : weights) {
    total += std::abs(weight);
    largest = std::max(largest, std::abs(weight));
  }
  if (total == 0) return 1;
  return std::min((INT32_MAX / kOne - weights.size() / 2.0) / total, INT16_MAX / largest);
}

// The same for 8 bits. AVX2 adds the products of two neighbours in 16 bits, and an input is at
// most 255 there, so their sum must be at most 128 in size after rounding. That allows weights
// over half as large again as 7 bits for each would.
double int8_scale(std::span<const float> weights) {
  double largest = 0;
  for (size_t i = 0; i < weights.size(); i += 2) {
    const double a = weights[i], b = weights[i + 1];
    largest = std::max({largest, std::abs(a), std::abs(b), std::abs(a + b)});
  }
  return largest == 0 ? 1 : INT8_MAX / largest;
}

// Version 2 also bounds each strand's norm. Of the largest scales that fit, it takes the one with
// the least error after rounding.
double int8_scale_in_runs(std::span<const float> weights) {
  const auto largest_norm = [&](auto value) {
    double largest = 0;
    for (size_t run = 0; run < weights.size(); run += kRun) {
      double squares[2] = {};
      for (size_t i = run; i < run + kRun; ++i) squares[i / 2 % 2] += value(i) * value(i);
      largest = std::max({largest, squares[0], squares[1]});
    }
    return std::sqrt(largest);
  };
  const double norm = largest_norm([&](size_t i) -> double { return weights[i]; });
  if (norm == 0) return 1;
  // Rounding moves each of a strand's 16 weights by at most 1/2, and so its norm by at most 2.
  const double most = std::min(int8_scale(weights), (kStrandNorm - 2) / norm);
  double best = most, least_error = INFINITY;
  for (int step = 0; step < 32; ++step) {
    const double scale = most * (1 - step / 512.0);
    double error = 0;
    for (double weight : weights) {
      const double off = weight - std::rint(weight * scale) / scale;
      error += off * off;
    }
    if (error < least_error) best = scale, least_error = error;
  }
  return best;
}

class Packer {
 public:
  Packer(size_t panel, bool in_runs, std::byte* memory)
      : panel_(panel), in_runs_(in_runs), next_(memory) {}

  const float* vector(std::span<const float> source, const Order& rows) {
    if (source.empty()) return nullptr;
    float* packed = take<float>(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) packed[i] = rows[i] == kPadding ? 0 : source[rows[i]];
    return packed;
  }

  template <class T>
  Layer layer_of(std::span<const float> weights, std::span<const float> bias, size_t width,
                 const Order& rows, const Order& columns) {
    constexpr size_t kAtOnce = 4 / sizeof(T);
    T* packed = take<T>(rows.size() * columns.size());
    float* scales = take<float>(rows.size());
    int32_t* totals = take<int32_t>(rows.size());
    const size_t runs = kAtOnce == 4 && in_runs_ ? columns.size() / kRun : 0;
    int16_t* starts = take<int16_t>(rows.size() * runs * 2);
    std::fill_n(starts, rows.size() * runs * 2, 0);
    std::vector<float> row(columns.size());
    for (size_t r = 0; r < rows.size(); ++r) {
      for (size_t c = 0; c < row.size(); ++c)
        row[c] = rows[r] == kPadding || columns[c] == kPadding
                     ? 0
                     : weights[rows[r] * width + columns[c]];
      const size_t first = r / panel_ * panel_ * row.size(), lane = r % panel_;
      const double scale = runs           ? int8_scale_in_runs(row)
                           : kAtOnce == 4 ? int8_scale(row)
                           : kAtOnce == 2 ? int16_scale(row)
                                          : 1;
      totals[r] = 0;
      for (size_t c = 0; c < row.size(); ++c) {
        T& weight = packed[first + (c / kAtOnce * panel_ + lane) * kAtOnce + c % kAtOnce];
        if constexpr (kAtOnce == 1)
          weight = row[c];
        else
          totals[r] += weight = std::lrint(row[c] * scale);
        if (runs)  // modulo 2^16
          starts[((r / panel_ * runs + c / kRun) * panel_ + lane) * 2 + c / 2 % 2] -= 128 * weight;
      }
      scales[r] = 1 / (scale * kOne);
    }
    const int inputs = columns.size(), panels = rows.size() / panel_;
    return {packed, vector(bias, rows), scales, totals, inputs, panels, starts};
  }

  Layer layer(int weight_size, const auto&... given) {
    return weight_size == 1   ? layer_of<int8_t>(given...)
           : weight_size == 2 ? layer_of<int16_t>(given...)
                              : layer_of<float>(given...);
  }

 private:
  template <class T>
  T* take(size_t count) {
    return reinterpret_cast<T*>((next_ += count * sizeof(T)) - count * sizeof(T));
  }

  const size_t panel_;
  const bool in_runs_;
  std::byte* next_;
};

}  // namespace

Network pack(const Weights& w, const Kernel& kernel, Buffer<std::byte>& memory) {
  check_weights(w);
  const size_t lanes = kernel.lanes, panel = 4 * lanes, hidden = w.hidden_size;
  const Order word = in_order(w.embedding_size, lanes);
  const Order own_state = in_order(hidden, kernel.fixed_point ? kRun : lanes);
  // A classifier's context is read as far as its padded state, which may be more than a panel.
  const size_t context_step = w.classifier() ? std::max<size_t>(panel, kRun) : panel;
  const Order attention = in_order(w.attention_size, context_step);
  const Order dense = in_order(w.dimension, panel);
  const size_t units = own_state.size(), width = w.dense.size() / w.dimension;

  Order gates[2], all_gates, state;
  for (size_t direction : {0, 1}) {
    for (size_t i = 0; i < 4 * units; ++i) {
      const size_t group = kernel.fixed_point ? 2 * lanes : lanes, place = i % group;
      // In fixed point two vectors are joined by fours, which puts these units in their order.
      const size_t joined = place % lanes / 4 * 8 + place / lanes * 4 + place % 4;
      const size_t unit = i / (4 * group) * group + (kernel.fixed_point ? joined : place);
      const size_t gate = i / group % 4;
      gates[direction].push_back(unit < hidden ? (4 * direction + gate) * hidden + unit : kPadding);
      all_gates.push_back(gates[direction].back());
    }
    for (size_t unit = 0; unit < units; ++unit)
      state.push_back(unit < hidden ? direction * hidden + unit : kPadding);
  }
  if (w.classifier()) state.resize(units);

  const size_t heads = attention.size() + dense.size();
  const int size = kernel.value_size, recurrent_size = kernel.recurrent_weight_size;
  const size_t bytes =
      (all_gates.size() * word.size() + heads * state.size()) * size +
      all_gates.size() * units * recurrent_size +
      all_gates.size() * kernel.fixed_point * (units / kRun) * 2 * sizeof(int16_t) +
      // Scales, totals, biases and the context.
      (5 * all_gates.size() + 4 * heads) * sizeof(float);
  Packer packer(panel, kernel.fixed_point, memory.reserve(bytes));
  const std::span<const float> no_bias;
  return {packer.layer(size, w.input, w.lstm_bias, w.embedding_size, all_gates, word),
          {packer.layer(recurrent_size, w.recurrent, no_bias, hidden, gates[0], own_state),
           packer.layer(recurrent_size, w.recurrent, no_bias, hidden, gates[1], own_state)},
          w.classifier()
              ? Layer{}
              : packer.layer(size, w.attention, w.attention_bias, width, attention, state),
          packer.layer(size, w.dense, w.dense_bias, width, dense, state),
          packer.vector(w.context, attention),
          int(w.embedding_size),
          int(w.dimension),
          w.classifier()};
}

}  // namespace sba
