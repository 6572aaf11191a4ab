// The conflict check: one rule for each kind, over what the alignment of two texts leaves over.
#pragma once

#include <optional>

#include "lexicon.h"
#include "text/text.h"

namespace sba::conflicts {

struct Span {
  uint32_t begin = 0, end = 0;  // in a text; empty if the other text alone has the words
};

struct Conflict {
  Kind kind;
  Span a, b;
};

// `kinds` has a bit for each kind to look for. The strict form is for decisions that delete data:
// every word of content must then have a counterpart.
std::optional<Conflict> find_conflict(const Lexicon& lexicon, Text a, Text b, uint32_t kinds,
                                      bool strict);

// A hash of a text's numbers. Texts for which it differs conflict in the strict form.
uint64_t numbers_key(const Lexicon& lexicon, Text text);

}  // namespace sba::conflicts
