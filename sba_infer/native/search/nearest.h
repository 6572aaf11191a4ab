// Exact top-k search among vectors of unit length.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "encoder/kernel.h"

namespace sba {

// Dividing by the norms again, in 64 bits, makes a text's score with itself exactly 1.
float pearson(const float* a, const float* b, size_t size);

// The dot product in floats, which is quicker.
float rough_score(const float* a, const float* b, size_t size);

struct Search {
  std::span<const float> queries, vectors;
  size_t dimension;
  std::span<const int64_t> deleted;  // rows that are passed over
  std::span<const int32_t> groups;   // if any, each row's; only a group's best row is a hit
  size_t top_k;
  double min_score;
  std::span<const int8_t> bytes = {};  // if any, what round_to_bytes makes of `vectors`
};

// One query's scan is bound by memory, so it is quicker through a rounded copy of the vectors.
void round_to_bytes(std::span<const float> vectors, int8_t* bytes);

struct Hit {
  size_t row;
  float score;
};

// Each query's hits, best first and then in order of row. A zero query finds nothing.
std::vector<std::vector<Hit>> nearest(const Search& search, const Kernel& kernel, int threads);

}  // namespace sba
