#include "encoder.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "check.h"
#include "pool.h"

namespace sba {
namespace {

constexpr int kTokensPerTile = 384;   // keeps a tile's states in the cache beside the weights
constexpr size_t kLeastToShare = 24;  // tokens; less work is done before a second thread wakes
constexpr size_t kIdsPerOpening = 6;  // few words begin or end most texts
constexpr int32_t kLongestText = 1 << 16;

size_t parts(size_t total, size_t each) { return (total + each - 1) / each; }

}  // namespace

Encoder::Encoder(const Weights& weights, const Kernel& kernel, size_t table_bytes)
    : kernel_(kernel),
      network_(pack(weights, kernel, packed_)),
      embedding_(weights.embedding),
      vocabulary_size_(embedding_.size() / weights.embedding_size),
      projection_bytes_(projection_size() * kernel.value_size),
      opening_bytes_(projection_size() * (kernel.fixed_point ? sizeof(int16_t) : sizeof(float))),
      entries_(vocabulary_size_) {
  const size_t room = table_bytes / (projection_bytes_ + opening_bytes_ / kIdsPerOpening);
  table_rows_ = std::min(vocabulary_size_, 2 * room);
  std::vector<int32_t> ids(rows_used_ = std::min(vocabulary_size_, room));
  std::iota(ids.begin(), ids.end(), 0);
  std::vector<Projection> first(ids.size());
  project(ids, table_values_.reserve(table_rows_ * projection_bytes_), first.data());
  for (int32_t id : ids) entries_[id] = {uint32_t(id + 1), first[id].scale};

  opening_count_ = std::min(vocabulary_size_, room / kIdsPerOpening);
  std::byte* const openings = openings_.reserve(opening_count_ * opening_bytes_);
  Buffer<float> work;
  for (size_t id = 0; id < opening_count_; ++id)
    kernel_.open(network_, first[id], openings + id * opening_bytes_,
                 work.reserve(projection_size()));
}

void Encoder::project(std::span<const int32_t> ids, std::byte* values,
                      Projection* projections) const {
  thread_local Buffer<float> work;
  const float* words[kMostRows];
  for (size_t first = 0; first < ids.size(); first += kMostRows) {
    const size_t count = std::min<size_t>(kMostRows, ids.size() - first);
    for (size_t i = first; i < first + count; ++i) {
      words[i - first] = &embedding_[size_t(ids[i]) * network_.embedding_size];
      projections[i] = {values + i * projection_bytes_, 1};
    }
    kernel_.project(network_, words, count, projections + first,
                    work.reserve(count * (projection_size() + network_.input.inputs)));
  }
}

// Two threads may keep the same token, which wastes a row and does no harm.
void Encoder::keep(int32_t id, const Projection& projection) const {
  if (entries_[id].load().place || rows_used_ >= table_rows_) return;
  const size_t row = rows_used_++;
  if (row >= table_rows_) return;
  std::memcpy(table_values_.data() + row * projection_bytes_, projection.values, projection_bytes_);
  entries_[id] = {uint32_t(row + 1), projection.scale};
}

struct Encoder::Row {
  const int32_t* ids;
  int32_t length;
  float *vector, *attention;
};

void Encoder::encode(std::span<const int32_t> ids, std::span<const int32_t> lengths, int threads,
                     float* vectors, float* attention) const {
  for (int32_t id : ids) {
    check(id >= 0 && size_t(id) < vocabulary_size_, "an id is out of range");
    __builtin_prefetch(&entries_[id]);
  }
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
    std::vector<int32_t> rare_ids;
    std::vector<Projection> rare, projections;
    Buffer<std::byte> bytes;
  };
  thread_local Room room;

  Tile tile{};
  tile.rows = rows.size();
  room.rare_ids.clear();
  room.projections.clear();
  for (int r = 0; r < tile.rows; ++r) {
    tile.lengths[r] = rows[r].length;
    tile.starts[r + 1] = tile.starts[r] + rows[r].length;
    tile.vectors[r] = rows[r].vector;
    for (size_t id : std::span(rows[r].ids, rows[r].length)) {
      const Entry entry = entries_[id].load(std::memory_order_acquire);
      if (!entry.place) room.rare_ids.push_back(id);
      room.projections.push_back(
          {entry.place ? table_values_.data() + (entry.place - 1) * projection_bytes_ : nullptr,
           entry.scale, id < opening_count_ ? openings_.data() + id * opening_bytes_ : nullptr});
    }
  }

  const size_t tokens = tile.starts[tile.rows];
  const size_t units = network_.recurrent[0].panels * kernel_.lanes;
  const size_t rare_bytes = room.rare_ids.size() * projection_bytes_;
  const size_t state_bytes = tokens * 2 * units * kernel_.value_size;
  const size_t work = tile.rows * (6 * units + network_.dense.panels * 4 * kernel_.lanes);
  std::byte* bytes = room.bytes.reserve(rare_bytes + state_bytes + (work + tokens) * sizeof(float));
  tile.states = bytes + rare_bytes;
  tile.work = reinterpret_cast<float*>(bytes + rare_bytes + state_bytes);
  tile.attention = tile.work + work;

  // The table was filled by the same code, so a token has the same bits in it or out of it.
  room.rare.resize(room.rare_ids.size());
  project(room.rare_ids, bytes, room.rare.data());
  for (size_t i = 0, token = 0; i < room.rare.size(); ++i) {
    while (room.projections[token].values) ++token;
    keep(room.rare_ids[i], room.projections[token] = room.rare[i]);
  }
  tile.projections = room.projections.data();

  kernel_.encode(network_, tile);
  for (int r = 0; r < tile.rows; ++r)
    if (rows[r].attention)
      std::copy_n(tile.attention + tile.starts[r], rows[r].length, rows[r].attention);
}

}  // namespace sba
