#include "segmenter.h"

#include <algorithm>

namespace sba {
namespace {

constexpr const char* kDamaged = "the segmenter's tables are inconsistent";
constexpr size_t kLongestWord = 6;   // in the word features
constexpr size_t kLongestMerge = 7;  // in words
constexpr size_t kMargin = 2;        // empty positions at both ends, which have no features

// The feature templates, in the order of their weights within a row.
enum CharTemplate { kHere, kBack1, kAhead1, kBack2, kAhead2, kCharTemplates };
enum PairTemplate { kPairEndsHere, kPairStartsHere, kPairBefore };
enum WordTemplate { kWordEndsHere, kWordStartsHere };
enum WordPairTemplate { kJoinBefore, kJoinAfter };

// A trie's first level needs no look-up: its nodes are named after their symbols.
uint32_t first_node(uint16_t symbol) { return 1u << 23 | symbol; }
uint64_t edge_key(uint32_t node, uint16_t symbol) { return uint64_t{node} << 16 | symbol; }

struct WordList {
  uint32_t rows[kLongestWord - 1];
  uint32_t size;
};

}  // namespace

PackedMap::PackedMap(std::span<const uint64_t> slots) : slots_(slots) {
  check(slots.size() > kSpill && slots.size() < (1ull << 32) && slots.back() == 0, kDamaged);
}

uint32_t PackedMap::largest_value() const {
  uint32_t largest = 0;
  for (const uint64_t slot : slots_) largest = std::max<uint32_t>(largest, slot & 0xFFFFFF);
  return largest;
}

WeightRows::WeightRows(std::span<const int16_t> narrow, std::span<const double> wide,
                       size_t templates)
    : narrow_(narrow.data()),
      wide_(wide.data()),
      width_(templates * kTags),
      narrow_rows_(narrow.size() / width_),
      rows_(narrow_rows_ + wide.size() / width_) {}

inline void WeightRows::prefetch(uint32_t row) const {
  if (row < narrow_rows_) {
    __builtin_prefetch(narrow_ + row * width_);
    __builtin_prefetch(narrow_ + (row + 1) * width_ - 1);
  } else {
    check(row < rows_, kDamaged);  // again, since a mapped file can be written over
    __builtin_prefetch(wide_ + (row - narrow_rows_) * width_);
    __builtin_prefetch(wide_ + (row - narrow_rows_ + 1) * width_ - 1);
  }
}

// `row` is 0 or has been through prefetch(), which checks it.
inline void WeightRows::add(uint32_t row, size_t feature_template, TagScores& scores) const {
  if (!row) return;
  if (row < narrow_rows_) {
    const int16_t* weights = narrow_ + row * width_ + feature_template * kTags;
    // A product with 1e-4 would round differently from the model's own value.
    for (size_t tag = 0; tag < kTags; ++tag) scores[tag] += weights[tag] / 10000.0;
  } else {
    const double* weights = wide_ + (row - narrow_rows_) * width_ + feature_template * kTags;
    for (size_t tag = 0; tag < kTags; ++tag) scores[tag] += weights[tag];
  }
}

struct Segmenter::Position {
  uint16_t symbol, dictionary_symbol;
  uint32_t pair;                    // the row of this character and the next
  WordList ending, starting;        // longest first, and shortest first
  uint32_t joins_begin, joins_end;  // the word pairs that meet just before this character
  uint32_t reach;                   // no dictionary entry from here is longer
  uint8_t next_tag[kTags];
};

struct Segmenter::Lattice {
  std::vector<Position> positions;
  std::vector<uint64_t> joins;  // keys at first, then rows

  Position* begin() { return positions.data() + kMargin; }
  Position* end() { return positions.data() + positions.size() - kMargin; }
};

Segmenter::Segmenter(const SegmenterTables& tables) : tables_(tables) {
  const size_t symbols = tables.char_weights.size() / (kCharTemplates * kTags);
  check(symbols > 0 && tables.alphabet.size() % 2 == 0 && tables.bias.size() == kTags &&
            tables.edges.size() == kTags * kTags && tables.starts_word.size() == kTags,
        kDamaged);
  for (size_t i = 0; i < tables.alphabet.size(); i += 2)
    check(tables.alphabet[i] < symbols, kDamaged);
  check(tables.pairs.largest_value() < tables.pair_weights.size() &&
            tables.word_pairs.largest_value() < tables.word_pair_weights.size(),
        kDamaged);
}

void Segmenter::cut(Chars chunk, std::vector<uint32_t>& bounds) const {
  bounds.assign(1, 0);
  if (chunk.size() == 1) return bounds.push_back(1);

  thread_local Lattice reused;
  Lattice huge;  // a thread should not hold on to megabytes for one odd text
  Lattice& lattice = chunk.size() <= 4096 ? reused : huge;
  find_features(chunk, lattice);
  decode(lattice, bounds);
  merge(lattice.begin(), bounds);
}

// The tables are far larger than the cache. So each pass asks for what the next one reads, and a
// whole chunk waits for memory a few times, where a single pass would wait at every look-up.
void Segmenter::find_features(Chars chunk, Lattice& lattice) const {
  const SegmenterTables& t = tables_;
  lattice.positions.assign(chunk.size() + 2 * kMargin, Position{});
  lattice.joins.clear();
  Position *const begin = lattice.begin(), *const end = lattice.end();

  for (size_t i = 0; i < chunk.size(); ++i) {
    if (chunk[i] >= t.alphabet.size() / 2) continue;
    begin[i].symbol = t.alphabet[2 * chunk[i]];
    begin[i].dictionary_symbol = t.alphabet[2 * chunk[i] + 1];
  }
  for (const Position* p = begin; p + 1 < end; ++p) {
    t.pairs.prefetch(edge_key(p->symbol, p[1].symbol));
    t.words.prefetch(edge_key(first_node(p->symbol), p[1].symbol));
    t.dictionary.prefetch(edge_key(first_node(p->dictionary_symbol), p[1].dictionary_symbol));
  }
  for (Position* p = begin; p + 1 < end; ++p) {
    p->pair = t.pairs.find(edge_key(p->symbol, p[1].symbol));
    t.pair_weights.prefetch(p->pair);

    uint32_t node = first_node(p->symbol);
    for (Position* last = p + 1; last < end && last < p + kLongestWord; ++last) {
      node = t.words.find(edge_key(node, last->symbol));
      if (!node) break;
      if (node >= t.word_weights.size()) continue;  // only the beginning of a word
      t.word_weights.prefetch(node);
      p->starting.rows[p->starting.size++] = node;
      last->ending.rows[last->ending.size++] = node;
    }

    p->joins_begin = lattice.joins.size();
    for (uint32_t a = 0; a < p[-1].ending.size; ++a) {
      for (uint32_t b = p->starting.size; b-- > 0;) {
        lattice.joins.push_back(uint64_t{p[-1].ending.rows[a]} << 20 | p->starting.rows[b]);
        t.word_pairs.prefetch(lattice.joins.back());
      }
    }
    p->joins_end = lattice.joins.size();
  }
  for (uint64_t& join : lattice.joins) {
    join = t.word_pairs.find(join);
    t.word_pair_weights.prefetch(join);
  }
}

// The order of these sums is pkuseg's. Any other rounds differently, and breaks ties differently.
inline TagScores Segmenter::score(const Position* p, const Lattice& lattice) const {
  const SegmenterTables& t = tables_;
  TagScores scores;
  std::copy_n(t.bias.data(), kTags, scores.begin());
  const auto add_char = [&](const Position& at, CharTemplate feature) {
    const double* weights = &t.char_weights[(at.symbol * kCharTemplates + feature) * kTags];
    for (size_t tag = 0; tag < kTags; ++tag) scores[tag] += weights[tag];
  };
  add_char(p[0], kHere);
  add_char(p[-1], kBack1);
  t.pair_weights.add(p[-1].pair, kPairEndsHere, scores);
  add_char(p[1], kAhead1);
  t.pair_weights.add(p[0].pair, kPairStartsHere, scores);
  add_char(p[-2], kBack2);
  t.pair_weights.add(p[-2].pair, kPairBefore, scores);
  add_char(p[2], kAhead2);
  for (uint32_t i = 0; i < p->ending.size; ++i)
    t.word_weights.add(p->ending.rows[i], kWordEndsHere, scores);
  for (uint32_t i = p->starting.size; i-- > 0;)
    t.word_weights.add(p->starting.rows[i], kWordStartsHere, scores);
  for (uint32_t i = p[0].joins_begin; i < p[0].joins_end; ++i)
    t.word_pair_weights.add(lattice.joins[i], kJoinBefore, scores);
  for (uint32_t i = p[1].joins_begin; i < p[1].joins_end; ++i)
    t.word_pair_weights.add(lattice.joins[i], kJoinAfter, scores);
  return scores;
}

// Viterbi from right to left. As in pkuseg, a tie between next tags goes to the highest, and a tie
// between first tags to the lowest.
void Segmenter::decode(Lattice& lattice, std::vector<uint32_t>& bounds) const {
  Position *const begin = lattice.begin(), *const end = lattice.end();
  TagScores best = score(end - 1, lattice);
  for (Position* p = end - 2; p >= begin; --p) {
    const TagScores node = score(p, lattice), after = best;
    for (size_t tag = 0; tag < kTags; ++tag) {
      const double* edges = &tables_.edges[tag * kTags];
      double top = after[0] + node[tag] + edges[0];
      uint32_t choice = 0;
      for (uint32_t next = 1; next < kTags; ++next) {
        const double path = after[next] + node[tag] + edges[next];
        choice = std::max(choice, next * (path >= top));  // a branch here would be mispredicted
        top = std::max(top, path);
      }
      best[tag] = top;
      p->next_tag[tag] = choice;
    }
  }

  size_t tag = std::max_element(best.begin(), best.end()) - best.begin();
  for (const Position* p = begin + 1; p < end; ++p) {
    tag = p[-1].next_tag[tag];
    if (tables_.starts_word[tag]) bounds.push_back(p - begin);
  }
  bounds.push_back(end - begin);
}

bool Segmenter::in_dictionary(const Position* begin, const Position* end) const {
  if (end - begin > begin->reach) return false;
  if (end - begin == 1) return tables_.dictionary.find(edge_key(0, begin->dictionary_symbol));
  uint32_t node = first_node(begin->dictionary_symbol);
  for (const Position* p = begin + 1; p < end && node; ++p)
    node = tables_.dictionary.find(edge_key(node, p->dictionary_symbol));
  return node && node <= tables_.dictionary_size;
}

// Joins runs of words that spell a dictionary entry, unless each of them is an entry itself.
void Segmenter::merge(Position* text, std::vector<uint32_t>& bounds) const {
  size_t widest = 0;  // the most words that any entry could span
  for (size_t word = 0; word + 1 < bounds.size(); ++word) {
    Position* const start = text + bounds[word];
    uint32_t node = first_node(start->dictionary_symbol), end = bounds[word] + 1;
    for (; end < bounds.back(); ++end)
      if (!(node = tables_.dictionary.find(edge_key(node, text[end].dictionary_symbol)))) break;
    start->reach = end - bounds[word];
    while (word + widest + 1 < bounds.size() && bounds[word + widest + 1] <= end) ++widest;
  }

  const auto listed = [&](size_t first, size_t count) {
    return in_dictionary(text + bounds[first], text + bounds[first + count]);
  };
  for (size_t width = std::min(widest, kLongestMerge); width >= 2; --width) {
    size_t kept = 0;
    for (size_t word = 0; word < bounds.size();) {
      bool join = false;
      if (word + width < bounds.size() && listed(word, width))
        for (size_t i = 0; i < width && !join; ++i) join = !listed(word + i, 1);
      bounds[kept++] = bounds[word];
      word += join ? width : 1;
    }
    bounds.resize(kept);
  }
}

}  // namespace sba
