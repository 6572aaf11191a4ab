#include "encoder.h"

#include <algorithm>

#include "pool.h"
#include "text.h"

namespace sba {
namespace {

constexpr int kTokensPerTile = 384;    // keeps a tile's states in the cache beside the weights
constexpr size_t kLeastToShare = 24;   // tokens; less work is done before a second thread wakes
constexpr int32_t kLongestText = 1 << 16;

std::vector<std::pair<std::string, const Kernel*>> kernels() {
  std::vector<std::pair<std::string, const Kernel*>> found;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f")) found.emplace_back("avx512", &avx512_kernel);
    found.emplace_back("avx2", &avx2_kernel);
  }
#endif
  found.emplace_back("generic", &generic_kernel);
  return found;
}

const Kernel& kernel_named(const std::string& instruction_set) {
  for (const auto& [name, kernel] : kernels())
    if (name == instruction_set) return *kernel;
  throw std::invalid_argument("this CPU does not run " + instruction_set);
}

size_t parts(size_t total, size_t each) { return (total + each - 1) / each; }

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& [name, kernel] : kernels()) names.push_back(name);
  return names;
}

Encoder::Encoder(const Weights& w, const std::string& instruction_set, size_t table_bytes)
    : kernel_(kernel_named(instruction_set)), embedding_(w.embedding) {
  for (size_t size : {w.embedding_size, w.hidden_size, w.attention_size, w.dimension})
    check(size > 0 && size <= 1 << 14, "a layer's size is out of range");
  const size_t gates = 2 * 4 * w.hidden_size, state = w.hidden_size * (w.classifier() ? 1 : 2);
  check(w.embedding.size() % w.embedding_size == 0 && w.input.size() == gates * w.embedding_size &&
            w.recurrent.size() == gates * w.hidden_size && w.lstm_bias.size() == gates &&
            (w.classifier() ? w.attention_size == state
                            : w.attention.size() == w.attention_size * state &&
                                  w.attention_bias.size() == w.attention_size) &&
            w.context.size() == w.attention_size &&
            w.dense.size() == w.dimension * state && w.dense_bias.size() == w.dimension,
        "the weights' shapes do not fit together");
  pack(w);

  vocabulary_size_ = w.embedding.size() / w.embedding_size;
  table_rows_ = std::min(vocabulary_size_, table_bytes / sizeof(float) / projection_size());
  float* table = table_.reserve(table_rows_ * projection_size());
  const float* words[kMostRows];
  for (size_t first = 0; first < table_rows_; first += kMostRows) {
    const size_t count = std::min<size_t>(kMostRows, table_rows_ - first);
    for (size_t i = 0; i < count; ++i) words[i] = word_vector(first + i);
    kernel_.affine(network_.input, words, count, table + first * projection_size());
  }
}

void Encoder::pack(const Weights& w) {
  const size_t lanes = kernel_.lanes, panel = 4 * lanes, hidden = w.hidden_size;
  const size_t units = parts(hidden, lanes) * lanes;

  // For each packed row or column, the one that it comes from, or kPadding.
  using Order = std::vector<size_t>;
  static constexpr size_t kPadding = SIZE_MAX;
  const auto in_order = [](size_t size, size_t multiple) {
    Order order(parts(size, multiple) * multiple, kPadding);
    for (size_t i = 0; i < size; ++i) order[i] = i;
    return order;
  };
  Order gates[2], state;
  for (size_t direction : {0, 1}) {
    for (size_t i = 0; i < 4 * units; ++i) {
      const size_t unit = i / panel * lanes + i % lanes, gate = i % panel / lanes;
      gates[direction].push_back(unit < hidden ? (4 * direction + gate) * hidden + unit : kPadding);
    }
    for (size_t unit = 0; unit < units; ++unit)
      state.push_back(unit < hidden ? direction * hidden + unit : kPadding);
  }
  if (w.classifier()) state.resize(units);
  const size_t width = w.dense.size() / w.dimension;
  Order all_gates = gates[0];
  all_gates.insert(all_gates.end(), gates[1].begin(), gates[1].end());
  const Order attention = in_order(w.attention_size, panel), dense = in_order(w.dimension, panel);

  float* next = packed_.reserve(8 * units * (w.embedding_size + 1 + hidden) +
                                attention.size() * (2 * units + 2) + dense.size() * (2 * units + 1));
  const auto matrix = [&](std::span<const float> source, size_t width, const Order& rows,
                          const Order& columns) {
    const float* start = next;
    for (size_t first = 0; first < rows.size(); first += panel)
      for (size_t column : columns)
        for (size_t row : std::span(rows).subspan(first, panel))
          *next++ = row == kPadding || column == kPadding ? 0 : source[row * width + column];
    return start;
  };
  const auto layer = [&](std::span<const float> weights, std::span<const float> bias, size_t width,
                         const Order& rows, const Order& columns) {
    return Layer{matrix(weights, width, rows, columns),
                 bias.empty() ? nullptr : matrix(bias, 1, rows, {0}), int(columns.size()),
                 int(rows.size() / panel)};
  };
  network_ = {
      layer(w.input, w.lstm_bias, w.embedding_size, all_gates, in_order(w.embedding_size, 1)),
      {layer(w.recurrent, {}, hidden, gates[0], in_order(hidden, 1)),
       layer(w.recurrent, {}, hidden, gates[1], in_order(hidden, 1))},
      w.classifier() ? Layer{} : layer(w.attention, w.attention_bias, width, attention, state),
      layer(w.dense, w.dense_bias, width, dense, state),
      matrix(w.context, 1, attention, {0}),
      int(w.dimension),
      w.classifier()};
}

struct Encoder::Row {
  const int32_t* ids;
  int32_t length;
  float *vector, *attention;
};

void Encoder::encode(std::span<const int32_t> ids, std::span<const int32_t> lengths, int threads,
                     float* vectors, float* attention) const {
  for (int32_t id : ids) check(id >= 0 && size_t(id) < vocabulary_size_, "an id is out of range");
  std::vector<Row> rows;
  rows.reserve(lengths.size());
  size_t tokens = 0;
  for (int32_t length : lengths) {
    check(length >= 0 && length <= kLongestText && size_t(length) <= ids.size() - tokens,
          "a length is out of range");
    if (length)
      rows.push_back({&ids[tokens], length, vectors, attention ? attention + tokens : nullptr});
    else
      std::fill_n(vectors, dimension(), 0.f);
    tokens += length;
    vectors += dimension();
  }
  check(tokens == ids.size(), "the lengths do not add up to the ids");
  std::sort(rows.begin(), rows.end(), [](auto& a, auto& b) { return a.length > b.length; });

  // Tiles shrink towards the end of shared work, so that the threads finish together.
  threads = std::clamp<size_t>(tokens / kLeastToShare, 1, std::max(threads, 1));
  std::vector<std::span<const Row>> tiles;
  for (std::span<const Row> left(rows); !left.empty(); left = left.subspan(tiles.back().size())) {
    size_t size = std::min(kMostRows, kTokensPerTile / left[0].length);
    if (threads > 1) size = std::min(size, left.size() / threads);
    const size_t group = std::min<size_t>(kernel_.rows, parts(rows.size(), threads));
    tiles.push_back(left.first(std::min(left.size(), std::max(size / group, size_t{1}) * group)));
  }
  parallel_for(tiles.size(), threads, [&](size_t i) { encode_tile(tiles[i]); });
}

void Encoder::encode_tile(std::span<const Row> rows) const {
  struct Room {
    std::vector<const float*> projections, rare_words;
    Buffer<float> floats;
  };
  thread_local Room room;

  Tile tile{};
  tile.rows = rows.size();
  room.rare_words.clear();
  for (int r = 0; r < tile.rows; ++r) {
    tile.lengths[r] = rows[r].length;
    tile.starts[r + 1] = tile.starts[r] + rows[r].length;
    tile.vectors[r] = rows[r].vector;
    for (size_t id : std::span(rows[r].ids, rows[r].length))
      if (id >= table_rows_) room.rare_words.push_back(word_vector(id));
  }

  const size_t tokens = tile.starts[tile.rows];
  const size_t state = 2 * network_.recurrent[0].panels * kernel_.lanes;
  const size_t rare_size = room.rare_words.size() * projection_size();
  const size_t work_size = tile.rows * (state + network_.dense.panels * 4 * kernel_.lanes);
  float* rare = room.floats.reserve(rare_size + tokens * state + work_size + tokens);
  tile.states = rare + rare_size;
  tile.work = tile.states + tokens * state;
  tile.attention = tile.work + work_size;

  // The table was filled by the same code, so a token has the same bits in it or out of it.
  kernel_.affine(network_.input, room.rare_words.data(), room.rare_words.size(), rare);
  room.projections.clear();
  size_t rare_seen = 0;
  for (const Row& row : rows)
    for (size_t id : std::span(row.ids, row.length))
      room.projections.push_back(id < table_rows_ ? table_.data() + id * projection_size()
                                                  : rare + rare_seen++ * projection_size());
  tile.projections = room.projections.data();

  kernel_.encode(network_, tile);
  for (int r = 0; r < tile.rows; ++r)
    if (rows[r].attention)
      std::copy_n(tile.attention + tile.starts[r], rows[r].length, rows[r].attention);
}

}  // namespace sba
