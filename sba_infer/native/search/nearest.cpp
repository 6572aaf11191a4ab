// The kernel only nominates rows, with rounded arithmetic. Each nominee is scored again as a pair
// is, so equal vectors tie, and no result depends on the CPU, the batch or the threads.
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

// In several sums, which the CPU can work on at once.
double dot(const float* a, const float* b, size_t size) {
  constexpr size_t kSums = 8;
  double sums[kSums] = {};
  const size_t whole = size / kSums * kSums;
  for (size_t i = 0; i < whole; i += kSums)
    for (size_t j = 0; j < kSums; ++j) sums[j] += double{a[i + j]} * b[i + j];
  for (size_t i = whole; i < size; ++i) sums[0] += double{a[i]} * b[i];
  return std::accumulate(sums, sums + kSums, 0.0);
}

// Keeps the best top_k hits, in order, and of each group only one.
void keep_best(const Search& search, std::vector<Hit>& hits) {
  std::ranges::sort(hits, [](const Hit& a, const Hit& b) {
    return a.score != b.score ? a.score > b.score : a.row < b.row;
  });
  if (!search.groups.empty() && hits.size() > 1) {
    std::unordered_set<int32_t> seen;
    size_t kept = 0;
    for (size_t i = 0; i < hits.size() && kept < search.top_k; ++i)
      if (seen.insert(search.groups[hits[i].row]).second) hits[kept++] = hits[i];
    hits.resize(kept);
  }
  hits.resize(std::min(hits.size(), search.top_k));
}

// Some queries against some rows.
struct Task {
  const Search& search;
  const std::vector<bool>& deleted;
  const float* queries;
  std::vector<Hit>* hits;
  float* floors;
  float slack;  // the most by which a dot product in floats falls short of the score

  void nominate(int query, size_t row) {
    if (!deleted.empty() && deleted[row]) return;
    const size_t size = search.dimension;
    const float score = pearson(queries + query * size, &search.vectors[row * size], size);
    if (!(score >= search.min_score)) return;
    std::vector<Hit>& found = hits[query];
    found.push_back({row, score});
    if (found.size() < 2 * search.top_k) return;
    keep_best(search, found);
    if (found.size() == search.top_k) floors[query] = found.back().score - slack;
  }
};

}  // namespace

float pearson(const float* a, const float* b, size_t size) {
  const double ab = dot(a, b, size), aa = dot(a, a, size), bb = dot(b, b, size);
  return aa * bb == 0 ? 0 : ab / std::sqrt(aa * bb);
}

std::vector<std::vector<Hit>> nearest(const Search& search, const Kernel& kernel, int threads) {
  const size_t size = search.dimension;
  check(size > 0 && size <= 1 << 16 && threads > 0, "the dimension or the threads are impossible");
  const size_t queries = search.queries.size() / size, rows = search.vectors.size() / size;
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
    Task task{search, deleted, &search.queries[first * size], &hits[part * queries + first],
              floors, slack};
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
         [](void* task, int query, size_t row) { static_cast<Task*>(task)->nominate(query, row); },
         &task});
    for (int query = 0; query < count; ++query) keep_best(search, task.hits[query]);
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
