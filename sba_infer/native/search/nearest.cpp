// The kernel only nominates rows, with rounded arithmetic. Those that may be hits are scored again
// as pairs are, so equal vectors tie, and no result depends on the CPU, the batch or the threads.
#include "search/nearest.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "check.h"
#include "encoder/buffer.h"
#include "pool.h"

namespace sba {
namespace {

constexpr size_t kLeastTaskScores = 1 << 16;  // fewer are not worth waking a thread for
constexpr size_t kLeastTaskQueries = 128;     // each task rounds every row anew
constexpr size_t kMostLeaders = 32;           // a longer list is too slow to keep in order

// It adds in several sums, which the CPU can work on at once.
template <class Sum, size_t kSums>
Sum dot(const float* a, const float* b, size_t size) {
  Sum sums[kSums] = {};
  const size_t whole = size / kSums * kSums;
  for (size_t i = 0; i < whole; i += kSums)
    for (size_t j = 0; j < kSums; ++j) sums[j] += Sum{a[i + j]} * b[i + j];
  for (size_t i = whole; i < size; ++i) sums[0] += Sum{a[i]} * b[i];
  return std::accumulate(sums, sums + kSums, Sum{});
}

// Keeps the best top_k hits, in order, and of each group only one.
void keep_best(const Search& search, std::vector<Hit>& hits) {
  std::ranges::sort(hits, [](const Hit& a, const Hit& b) {
    return a.score != b.score ? a.score > b.score : a.row < b.row;
  });
  if (!search.groups.empty() && hits.size() > 1) {
    std::unordered_set<int32_t> seen;
    size_t kept = 0;
    const auto is_new = [&](int32_t group) {
      if (search.top_k > kMostLeaders) return seen.insert(group).second;
      return std::none_of(&hits[0], &hits[kept],
                          [&](const Hit& hit) { return search.groups[hit.row] == group; });
    };
    for (size_t i = 0; i < hits.size() && kept < search.top_k; ++i)
      if (is_new(search.groups[hits[i].row])) hits[kept++] = hits[i];
    hits.resize(kept);
  }
  hits.resize(std::min(hits.size(), search.top_k));
}

// Some queries against some rows.
struct Task {
  struct Leader {
    int64_t group;
    float score;
  };
  // What is known of one query from rough scores.
  struct Rough {
    Leader leaders[kMostLeaders];  // the best top_k groups, best first, if top_k is small
    size_t leading = 0;
    std::vector<Hit> nominees;  // they wait for their exact scores
  };

  const Search& search;
  const std::vector<bool>& deleted;
  const float* queries;
  std::vector<Hit>* hits;
  float* floors;
  float slack;  // the most by which a rough score differs from the exact one
  std::vector<Rough> rough;

  int64_t group_of(size_t row) const { return search.groups.empty() ? row : search.groups[row]; }

  Leader* leader_of(Rough& known, int64_t group) const {
    return std::ranges::find(known.leaders, known.leaders + known.leading, group, &Leader::group);
  }

  void nominate(int query, size_t row, float score) {
    if (!deleted.empty() && deleted[row]) return;
    Rough& known = rough[query];
    if (search.top_k <= kMostLeaders) {
      Leader* at = leader_of(known, group_of(row));
      if (at < known.leaders + known.leading) {
        if (score < at->score - 2 * slack) return;
      } else if (known.leading < search.top_k) {
        known.leaders[known.leading++].score = -INFINITY;
      } else {
        --at;
      }
      if (score > at->score) {
        for (; at > known.leaders && at[-1].score < score; --at) at[0] = at[-1];
        *at = {group_of(row), score};
        if (known.leading == search.top_k)
          floors[query] =
              std::max(floors[query], known.leaders[search.top_k - 1].score - 2 * slack);
      }
    }
    if (known.nominees.empty()) known.nominees.reserve(4 * kMostLeaders);
    known.nominees.push_back({row, score});
    if (known.nominees.size() >= std::max(2 * search.top_k, 4 * kMostLeaders)) settle(query);
  }

  // Scores the nominees that are still in the running, and keeps the best hits.
  void settle(int query) {
    const size_t size = search.dimension;
    Rough& known = rough[query];
    std::vector<Hit>& found = hits[query];
    for (const auto [row, near] : known.nominees) {
      if (near < floors[query]) continue;
      const Leader* leader = leader_of(known, group_of(row));
      if (leader < known.leaders + known.leading && near < leader->score - 2 * slack) continue;
      const float score = pearson(queries + query * size, &search.vectors[row * size], size);
      if (score >= search.min_score) found.push_back({row, score});
    }
    known.nominees.clear();
    keep_best(search, found);
    if (found.size() == search.top_k)
      floors[query] = std::max(floors[query], found.back().score - slack);
  }
};

}  // namespace

float rough_score(const float* a, const float* b, size_t size) {
  return dot<float, 16>(a, b, size);
}

void round_to_bytes(std::span<const float> vectors, int8_t* bytes) {
  std::ranges::transform(vectors, bytes, [](float x) {
    return int((x > -1 ? std::min(x, 1.f) : -1) * INT8_MAX + (INT8_MAX + 0.5f)) - INT8_MAX;
  });
}

float pearson(const float* a, const float* b, size_t size) {
  const auto product = [size](const float* x, const float* y) {
    return dot<double, 8>(x, y, size);
  };
  const double ab = product(a, b), aa = product(a, a), bb = product(b, b);
  return aa * bb == 0 ? 0 : ab / std::sqrt(aa * bb);
}

std::vector<std::vector<Hit>> nearest(const Search& search, const Kernel& kernel, int threads) {
  const size_t size = search.dimension;
  check(size > 0 && size <= 1 << 16 && threads > 0, "the dimension or the threads are impossible");
  const size_t queries = search.queries.size() / size, rows = search.vectors.size() / size;
  check(search.bytes.empty() || search.bytes.size() == search.vectors.size(), "the shapes differ");
  check(search.groups.empty() || search.groups.size() == rows, "each row needs a group");
  check(search.top_k > 0 && search.top_k <= std::max<size_t>(rows, 1), "top_k is impossible");
  std::vector<bool> deleted(search.deleted.empty() ? 0 : rows);
  for (const int64_t row : search.deleted) {
    check(row >= 0 && size_t(row) < rows, "a deleted row is out of range");
    deleted[row] = true;
  }

  // Threads share out the queries, and if those are too few, the rows.
  const size_t batch =
      std::clamp<size_t>((queries + threads - 1) / threads, kLeastTaskQueries, kMostQueries);
  const size_t batches = (queries + batch - 1) / batch;
  const size_t parts = batches >= size_t(threads)
                           ? 1
                           : std::clamp<size_t>(queries * rows / kLeastTaskScores, 1, threads);
  std::vector<std::vector<Hit>> hits(parts * queries);
  const float slack = 1e-3f + size * 0x1p-23f;
  parallel_for(batches * parts, threads, [&](size_t number) {
    const size_t first = number / parts * batch, part = number % parts;
    const int count = std::min(batch, queries - first);
    thread_local Buffer<float> work;
    alignas(64) float floors[kMostQueries];
    Task task{search, deleted, &search.queries[first * size],  &hits[part * queries + first],
              floors, slack,   std::vector<Task::Rough>(count)};
    for (int query = 0; query < kMostQueries; ++query) {
      const bool asks =
          query < count && std::any_of(
                               task.queries + query * size, task.queries + (query + 1) * size,
                               [](float x) { return x != 0; });
      floors[query] = asks ? search.min_score - slack : INFINITY;
    }
    const size_t vectors = count + 4 * kernel.lanes + kMostRows + 1;  // queries in whole panels
    kernel.scan(
        {task.queries, count, search.vectors.data(), rows * part / parts, rows * (part + 1) / parts,
         int(size), floors, work.reserve((size + kernel.lanes) * vectors + 2 * kMostQueries),
         [](void* task, int query, size_t row, float score) {
           static_cast<Task*>(task)->nominate(query, row, score);
         },
         &task, search.bytes.empty() ? nullptr : search.bytes.data()});
    for (int query = 0; query < count; ++query) task.settle(query);
  });
  for (size_t query = 0; query < queries && parts > 1; ++query) {
    for (size_t part = 1; part < parts; ++part)
      for (const Hit& hit : hits[part * queries + query]) hits[query].push_back(hit);
    keep_best(search, hits[query]);
  }
  hits.resize(queries);
  return hits;
}

}  // namespace sba
