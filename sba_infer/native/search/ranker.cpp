#include "search/ranker.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "pool.h"

namespace sba {
namespace {

// These weights were chosen on validation queries.
constexpr float kTermsWeight = 1.f / 3;    // the scores have the rest
constexpr float kMostLoss = 2;             // the mean at most doubles a score's distance from 1
constexpr float kCentralityWeight = 0.3f;  // divided by the count of the answer's phrasings
constexpr float kBreadthWeight = 0.2f;
constexpr float kPairWeight = 0.5f, kCodeWeight = 2;  // where a word has 1

// The answers that compete are at least this many of the nearest, and at most this many more that
// have one of the query's rarest terms. A large answer takes more work, and counts as several.
constexpr size_t kNearestAnswers = 8, kRareAnswers = 32, kLargeAnswer = 4;
constexpr float kRepeatScore = 0.999f;  // a vector of another precision still reaches this
constexpr size_t kTaskQueries = 64;

float weight_of(TermKind kind) {
  return kind == kWord ? 1 : kind == kPair ? kPairWeight : kCodeWeight;
}

float inverse_root(float squares) { return squares > 0 ? 1 / std::sqrt(squares) : 0; }

void keep_best(std::vector<RankedHit>& hits, size_t count) {
  std::ranges::sort(hits, [](const RankedHit& a, const RankedHit& b) {
    return a.relevance != b.relevance ? a.relevance > b.relevance : a.row < b.row;
  });
  hits.resize(std::min(hits.size(), count));
}

}  // namespace

// One thread's work on one query after another.
class Ranker::Query {
 public:
  Query(const Ranker& ranker, const Search& search, const std::vector<bool>& excluded)
      : ranker_(ranker), search_(search), excluded_(excluded) {
    if (weights_.size() < ranker.terms_.size()) weights_.resize(ranker.terms_.size());
  }
  ~Query() { forget(); }

  // `near` has the nearest answers. Unless `has_more`, no other reaches the floor.
  std::vector<RankedHit> rank(Text text, const float* vector, const std::vector<Hit>& near,
                              bool has_more, size_t count, bool every_phrasing) {
    read(text, vector);
    std::vector<RankedHit> hits;
    hits.reserve(near.size() + 1);
    seen_.clear();
    for (const Hit& hit : near) {
      seen_.push_back(ranker_.answer_of_[hit.row]);
      hits.push_back(ranked(hit.row, hit.score, shared(seen_.back())));
    }
    keep_best(hits, count);
    if (has_more) add_rare_answers(near.back().score, count, hits);
    if (!every_phrasing) return hits;
    std::vector<RankedHit> phrasings;
    for (const RankedHit& hit : hits) {
      const uint32_t answer = ranker_.answer_of_[hit.row];
      add_phrasings(answer, shared(answer), phrasings);
    }
    keep_best(phrasings, count);
    return phrasings;
  }

 private:
  void read(Text text, const float* vector) {
    forget();
    vector_ = vector;
    float squares = 0;
    const float unknown = ranker_.rarity(0, kWord);
    wording_ = each_term(text, [&](Term term) {
      const uint32_t number = ranker_.terms_.find(term);
      if (number == TermTable::kAbsent) {
        const float weight = unknown * weight_of(kind_of(term));
        squares += weight * weight;
      } else if (!weights_[number]) {
        terms_.push_back(number);
        weights_[number] = ranker_.rarities_[number];
        squares += weights_[number] * weights_[number];
      }
    });
    scale_ = inverse_root(squares);
  }

  void forget() {
    for (const uint32_t term : terms_) weights_[term] = 0;
    terms_.clear();
  }

  const float* vector_of(size_t row) const { return &search_.vectors[row * search_.dimension]; }

  // What all of an answer's phrasings share: the query's score with their mean, and the part of
  // the relevance that no score has a part in.
  struct Shared {
    float mean, rest;
  };

  Shared shared(uint32_t number) const {
    const Answer& answer = ranker_.answers_[number];
    float terms = 0;
    for (const auto [term, weight] : answer.terms) terms += weight * weights_[term];
    return {rough_score(vector_, answer.mean.data(), answer.mean.size()),
            kTermsWeight * scale_ * terms + answer.bias};
  }

  static float relevance(float score, float typicality, Shared shared) {
    const float blended =
        std::max(score + typicality * (shared.mean - score), 1 - kMostLoss * (1 - score));
    return std::min((1 - kTermsWeight) * blended + shared.rest, kRepeatScore);
  }

  // The mean speaks for a phrasing only as far as the two are alike, since unrelated questions may
  // share an answer such as "Yes". A repeat of a phrasing comes first in any case.
  RankedHit ranked(size_t row, float score, Shared shared) const {
    if (score >= kRepeatScore && ranker_.wordings_[row] == wording_) return {row, score, score};
    return {row, score, relevance(score, ranker_.typicality_[row], shared)};
  }

  void add_phrasings(uint32_t answer, Shared shared, std::vector<RankedHit>& hits) const {
    for (const uint32_t row : ranker_.answers_[answer].rows) {
      if (!excluded_.empty() && excluded_[row]) continue;
      const float score = pearson(vector_, vector_of(row), search_.dimension);
      if (score >= search_.min_score) hits.push_back(ranked(row, score, shared));
    }
  }

  // Among many entries that differ only in a code, the right one need not be among the nearest.
  // None of these answers scores more than `highest`.
  void add_rare_answers(float highest, size_t count, std::vector<RankedHit>& hits) {
    rare_.clear();
    for (const uint32_t term : terms_)
      if (ranker_.postings_[term].count <= kRareAnswers) rare_.push_back(ranker_.postings_[term]);
    std::ranges::sort(rare_, {}, [](Postings p) { return std::pair(p.count, p.first); });
    size_t room = kRareAnswers;
    std::vector<RankedHit> phrasings;
    for (const auto [first, holders] : rare_) {
      if (holders > room) break;
      for (const uint32_t answer : std::span(ranker_.holders_).subspan(first, holders)) {
        if (std::ranges::find(seen_, answer) != seen_.end()) continue;
        seen_.push_back(answer);
        room -= std::min(room, 1 + ranker_.answers_[answer].rows.size() / kLargeAnswer);
        const Shared part = shared(answer);
        const float least = ranker_.answers_[answer].least_typicality;
        const float most = relevance(highest, part.mean > highest ? 1 : least, part);
        if (hits.size() == count && most < hits.back().relevance) continue;
        phrasings.clear();
        add_phrasings(answer, part, phrasings);
        if (phrasings.empty()) continue;
        hits.push_back(*std::ranges::max_element(phrasings, {}, &RankedHit::score));
        keep_best(hits, count);
      }
    }
  }

  // The query's weight for each of the index's terms. Between queries, all are 0.
  static thread_local std::vector<float> all_weights_;

  const Ranker& ranker_;
  const Search& search_;
  const std::vector<bool>& excluded_;
  std::vector<float>& weights_ = all_weights_;
  std::vector<uint32_t> terms_, seen_;
  std::vector<Postings> rare_;
  const float* vector_ = nullptr;
  uint64_t wording_ = 0;
  float scale_ = 0;
};

thread_local std::vector<float> Ranker::Query::all_weights_;

Ranker::Ranker(std::span<const Text> texts, std::span<const float> vectors, size_t dimension,
               std::span<const int32_t> answers)
    : dimension_(dimension), answer_of_(answers.begin(), answers.end()), wordings_(texts.size()) {
  check(answers.size() == texts.size() && vectors.size() == texts.size() * dimension,
        "each row needs a text, a vector and an answer");
  for (size_t row = 0; row < answers.size(); ++row) {
    check(answers[row] >= -1 && answers[row] < int64_t(answers.size()), "an answer is impossible");
    if (answers[row] < 0) continue;
    answers_.resize(std::max<size_t>(answers_.size(), answers[row] + 1));
    answers_[answers[row]].rows.push_back(row);
  }
  for (const Answer& answer : answers_) check(!answer.rows.empty(), "an answer has no row");
  weigh_terms(texts);
  average_vectors(vectors);
}

float Ranker::rarity(size_t holders, TermKind kind) const {
  return std::log((answers_.size() + 1) / (holders + 0.5)) * weight_of(kind);
}

void Ranker::weigh_terms(std::span<const Text> texts) {
  std::vector<TermKind> kinds;
  std::vector<uint32_t> uses, last_row;  // `uses` has a term once for each phrasing that has it
  for (Answer& answer : answers_) {
    uses.clear();
    for (const uint32_t row : answer.rows)
      wordings_[row] = each_term(texts[row], [&](Term term) {
        const uint32_t number = terms_.add(term);
        if (number == kinds.size()) {
          kinds.push_back(kind_of(term));
          last_row.push_back(UINT32_MAX);
          postings_.emplace_back();
        }
        if (std::exchange(last_row[number], row) != row) uses.push_back(number);
      });
    std::ranges::sort(uses);
    for (const uint32_t term : uses) {
      if (answer.terms.empty() || answer.terms.back().term != term) {
        answer.terms.push_back({term, 0});
        ++postings_[term].count;
      }
      ++answer.terms.back().weight;
    }
    answer.terms.shrink_to_fit();
  }
  size_t total = 0;
  for (size_t term = 0; term < postings_.size(); ++term) {
    rarities_.push_back(rarity(postings_[term].count, kinds[term]));
    postings_[term].first = total;
    total += std::exchange(postings_[term].count, 0);
  }
  check(total <= UINT32_MAX, "the index has too many words to rank");
  holders_.resize(total);
  for (size_t number = 0; number < answers_.size(); ++number) {
    float squares = 0;
    for (auto& [term, weight] : answers_[number].terms) {
      holders_[postings_[term].first + postings_[term].count++] = number;
      weight = std::sqrt(weight) * rarities_[term];
      squares += weight * weight;
    }
    const float scale = inverse_root(squares);
    for (Weighted& each : answers_[number].terms) each.weight *= scale;
  }
}

void Ranker::average_vectors(std::span<const float> vectors) {
  const auto add = [&](std::vector<float>& sum, const float* vector) {
    sum.resize(dimension_);
    for (size_t i = 0; i < dimension_; ++i) sum[i] += vector[i];
  };
  const auto mean_of = [&](const Answer& answer) {
    return answer.mean.empty() ? &vectors[answer.rows[0] * dimension_] : answer.mean.data();
  };
  // An answer's cohesion is the mean score among its phrasings. It is the surer the more they are.
  const auto sureness = [](const Answer& answer) { return 1 - 1.f / answer.rows.size(); };
  std::vector<float> total, cohesions(answers_.size());
  double usual = 0, known = 0;
  typicality_.resize(answer_of_.size());
  for (size_t number = 0; number < answers_.size(); ++number) {
    Answer& answer = answers_[number];
    if (const float count = answer.rows.size(); count > 1) {
      for (const uint32_t row : answer.rows) add(answer.mean, &vectors[row * dimension_]);
      const float squares = rough_score(answer.mean.data(), answer.mean.data(), dimension_);
      for (float& value : answer.mean) value *= inverse_root(squares);
      answer.least_typicality = 1;
      for (const uint32_t row : answer.rows) {
        const float score = rough_score(answer.mean.data(), &vectors[row * dimension_], dimension_);
        typicality_[row] = std::clamp(score, 0.f, 1.f);
        answer.least_typicality = std::min(answer.least_typicality, typicality_[row]);
      }
      cohesions[number] = (squares / count - 1) / (count - 1);
      usual += sureness(answer) * cohesions[number];
      known += sureness(answer);
    }
    add(total, mean_of(answer));
  }
  // An answer near the average one scores higher with any query. A broad one scores lower with its
  // own queries. The bias makes up for both.
  for (float& value : total) value /= answers_.size();
  const float usual_centrality = rough_score(total.data(), total.data(), total.size());
  for (size_t number = 0; number < answers_.size(); ++number) {
    Answer& answer = answers_[number];
    const float centrality =
        rough_score(mean_of(answer), total.data(), dimension_) - usual_centrality;
    const float breadth = known ? sureness(answer) * (usual / known - cohesions[number]) : 0;
    answer.bias = kBreadthWeight * breadth - kCentralityWeight * centrality / answer.rows.size();
  }
}

std::vector<std::vector<RankedHit>> Ranker::rank(Search search, std::span<const Text> queries,
                                                 bool every_phrasing, const Kernel& kernel,
                                                 int threads) const {
  const size_t rows = answer_of_.size(), count = search.top_k;
  check(search.dimension == dimension_ && search.vectors.size() == rows * dimension_ &&
            search.queries.size() == queries.size() * dimension_,
        "the shapes differ");
  check(count > 0, "top_k is impossible");
  search.groups = answer_of_;
  search.top_k = std::max(count, kNearestAnswers);
  search.top_k = std::clamp<size_t>(answers_.size(), 1, search.top_k);
  const std::vector<std::vector<Hit>> near = nearest(search, kernel, threads);
  std::vector<bool> excluded(search.deleted.empty() ? 0 : rows);
  for (const int64_t row : search.deleted) excluded[row] = true;  // `nearest` has checked them
  for (const std::vector<Hit>& hits : near)
    for (const Hit& hit : hits) check(answer_of_[hit.row] >= 0, "a deleted row was searched");

  std::vector<std::vector<RankedHit>> ranked(queries.size());
  parallel_for((queries.size() + kTaskQueries - 1) / kTaskQueries, threads, [&](size_t task) {
    Query query(*this, search, excluded);
    for (size_t n = task * kTaskQueries; n < std::min((task + 1) * kTaskQueries, near.size()); ++n)
      if (!near[n].empty())
        ranked[n] = query.rank(queries[n], &search.queries[n * dimension_], near[n],
                               near[n].size() == search.top_k, count, every_phrasing);
  });
  return ranked;
}

}  // namespace sba
