// Ranks an FAQ's answers: by the nearest phrasing, by the mean of all phrasings, and by the rare
// words and codes that they share with the query. docs/search.md gives the formula.
#pragma once

#include <span>
#include <vector>

#include "search/nearest.h"
#include "search/terms.h"

namespace sba {

struct RankedHit {
  size_t row;
  float score, relevance;
};

class Ranker {
 public:
  // Each row has a text, a vector and the number of its answer, which is -1 if it is deleted.
  // Answers are numbered from 0. Texts are in NFKC and lower case. Nothing given is kept.
  Ranker(std::span<const Text> texts, std::span<const float> vectors, size_t dimension,
         std::span<const int32_t> answers);

  // Each query's most relevant rows, best first: the nearest phrasing of each answer or, with
  // `every_phrasing`, any. `search` has the constructor's vectors, and its groups are not used.
  std::vector<std::vector<RankedHit>> rank(Search search, std::span<const Text> queries,
                                           bool every_phrasing, const Kernel& kernel,
                                           int threads) const;

 private:
  struct Weighted {
    uint32_t term;
    float weight;
  };
  struct Answer {
    std::vector<uint32_t> rows;
    std::vector<Weighted> terms;  // a TF-IDF vector of unit length
    std::vector<float> mean;      // of unit length; empty if it has only one phrasing
    float least_typicality = 0;   // of its rows
    float bias = 0;               // added to its relevance for any query
  };
  struct Postings {
    uint32_t first = 0, count = 0;  // where `holders_` lists the answers that have the term
  };
  class Query;

  void weigh_terms(std::span<const Text> texts);
  void average_vectors(std::span<const float> vectors);
  float rarity(size_t holders, TermKind kind) const;

  size_t dimension_;
  std::vector<int32_t> answer_of_;
  std::vector<uint64_t> wordings_;  // a hash of each row's terms, by which a repeat is known
  std::vector<float> typicality_;   // how far its answer's mean speaks for each row, from 0 to 1
  std::vector<Answer> answers_;
  TermTable terms_;
  std::vector<Postings> postings_;
  std::vector<float> rarities_;
  std::vector<uint32_t> holders_;
};

}  // namespace sba
