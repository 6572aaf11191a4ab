// The rule for swapped arguments: two texts have the same words in other parts.
#include "pair.h"

namespace sba::conflicts {
namespace {

constexpr int kMostBlocks = 256;   // with more, the texts have little order in common
constexpr int kShortSentence = 9;  // words

// A run of words that both texts have in the same order, whatever leftovers come between.
struct Block {
  int first, last;  // in a
  int rank;         // its place among b's blocks
  int head;         // its first word of content or pronoun, or -1
};

// Gives up at kMostBlocks.
int find_blocks(const Pair& p, Block* blocks) {
  int count = 0;
  for (int i = 0, expected = -1; i < p.a.size(); ++i) {
    const int j = p.a[i].partner;
    if (j < 0) continue;
    if (j != expected) {
      if (count == kMostBlocks) break;
      blocks[count++] = {i, i, 0, -1};
    }
    Block& block = blocks[count - 1];
    block.last = i;
    if (block.head < 0 && (p.a[i].counts() || p.a[i].role == Role::pronoun)) block.head = i;
    for (expected = j + 1; expected < p.b.size() && p.b[expected].partner < 0;) ++expected;
  }
  return count;
}

// Whether the words between two others make their order harmless, as "and" does.
bool joined_as_equals(const Side& side, int after, int before) {
  const auto joins = [&](int i) { return side[i].role == Role::symmetric; };
  const bool in_list = (side[after + 1].after_pause || joins(after + 1)) &&
                       (side[before].after_pause || joins(before - 1));
  if (in_list) return true;
  bool joined = false;  // as in "the price of tea and the price of coffee"
  for (int i = after + 1; i < before; ++i) {
    joined |= joins(i);
    const bool is_filler = !side[i].is_content() && joins(before - 1);
    if (!joins(i) && !side[i].repeated && !side[i].alone() && !is_filler) return false;
  }
  return joined;
}

int leftover_passive(const Side& side, int after, int before) {
  for (const int i : side.leftovers)
    if (i > after && i < before && side[i].role == Role::passive) return i;
  return -1;
}

// The name or the phrase that starts at `first`.
Span phrase(const Side& side, int first, int most) {
  int last = first;
  while (last < std::min(most, first + 3) && side[last + 1].role == side[first].role &&
         !side[last + 1].after_pause)
    ++last;
  return Pair::span(side, first, last);
}

// Other words between two that have traded places may turn the sense back, as "sold to" does for
// "bought from".
bool reworded_between(const Side& side, int after, int before, Role least) {
  return std::ranges::any_of(
      side.leftovers, [&](int i) { return i > after && i < before && side[i].role >= least; });
}

// Whether it matters that two blocks have traded places.
Found judge_trade(const Pair& p, const Block& x, const Block& y) {
  if (x.head < 0 || y.head < 0) return {};
  const int i = x.head, j = p.a[y.head].partner;
  const int after = p.a[y.last].partner, before = p.a[x.first].partner;  // in b
  const Word &one = p.a[i], &other = p.b[j];
  const bool alike = one.role == other.role && one.entry.part() == other.entry.part();
  const bool details = p.kind_of(one, other) != Kind::word;
  const bool has_pronoun = one.role == Role::pronoun || other.role == Role::pronoun;
  const bool one_is_passive =
      (leftover_passive(p.a, x.last, y.first) < 0) != (leftover_passive(p.b, after, before) < 0);
  const Role least = details ? Role::light : Role::function;
  if (!p.strict && std::min(p.a.size(), p.b.size()) <= kShortSentence &&
      (reworded_between(p.a, x.last, y.first, least) ||
       reworded_between(p.b, after, before, least)))
    return {};
  if (one.key == other.key || (has_pronoun && (!alike || p.besides())) || one_is_passive ||
      !(details || p.allows((alike ? 4 : 1) + std::min(p.a.size(), p.b.size()) / 8)) ||
      joined_as_equals(p.a, x.last, y.first) || joined_as_equals(p.b, after, before))
    return {};
  return Conflict{Kind::swap, phrase(p.a, i, x.last), phrase(p.b, j, after)};
}

// "From London to Paris" and "from Paris to London": two blocks trade places around a third.
Found traded_places(const Pair& p, Block* blocks, int count) {
  int by_rank[kMostBlocks];
  for (int x = 0; x < count; ++x) by_rank[x] = x;
  std::ranges::sort(by_rank, by_rank + count, {},
                    [&](int x) { return p.a[blocks[x].first].partner; });
  for (int rank = 0; rank < count; ++rank) blocks[by_rank[rank]].rank = rank;

  const auto rank = [&](int x) { return x >= 0 && x < count ? blocks[x].rank : x; };
  // The block that has, in b, the place that x has in a, judged by the neighbour on one side.
  const auto in_place_of = [&](int x, int side) {
    const int place = rank(x + side) - side;
    return place >= 0 && place < count ? by_rank[place] : -1;
  };
  for (int x = 0; x < count; ++x)
    for (const int side : {-1, 1})
      if (const int y = in_place_of(x, side);
          y >= x + 2 && in_place_of(y, side) == x && rank(y) + 2 <= rank(x))
        if (const Found found = judge_trade(p, blocks[x], blocks[y])) return found;
  // Before a row is deleted, the words between the two need not be the same.
  for (int x = 0; p.strict && x + 1 < count; ++x) {
    const Block &one = blocks[x], &other = blocks[x + 1];
    if (one.rank == other.rank + 1 && one.last + 1 < other.first &&
        p.a[other.last].partner + 1 < p.a[one.first].partner)
      if (const Found found = judge_trade(p, one, other)) return found;
  }
  return {};
}

// One text goes from a place, and the other to it.
Found reversed_by_preposition(const Pair& p) {
  for (int i = 1; i < p.a.size(); ++i) {
    const int j = p.a[i].partner;
    if (j < 1 || !p.a[i].counts() || p.a[i].repeated) continue;
    const Word &x = p.a[i - 1], &y = p.b[j - 1];
    if (x.role == Role::function && y.role == Role::function && x.key != y.key &&
        !(x.alone() && y.alone()) && p.allows(p.a[i].role == Role::name ? 6 : 0) &&
        p.lexicon.relation(x.entry.meaning(), y.entry.meaning()) == Relation::opposite)
      return Conflict{Kind::swap, Pair::span(p.a, i - 1, i), Pair::span(p.b, j - 1, j)};
  }
  return {};
}

// "Does Ann help Bo?" and "Is Ann helped by Bo?" have the same words in the same order.
Found reversed_by_passive(const Pair& p) {
  for (const Side* side : {&p.a, &p.b}) {
    const int by = leftover_passive(*side, 1, side->size() - 1);
    if (by < 0 || p.besides() || !side->spelling(by - 1).ends_with(U"ed")) continue;
    const int verb = (*side)[by - 1].partner;
    if (verb > 0 && (*side)[by + 1].partner == verb + 1)
      return p.conflict_from(*side, Kind::swap, by + 1, verb - 1);
  }
  return {};
}

// Numbers of one unit in another order, as in "sort 3, 1, 2", unless "and" joins them.
Found reordered_numbers(const Pair& p) {
  for (int i = 0, last = -1; i < p.a.size(); ++i) {
    const Word& word = p.a[i];
    if (word.role == Role::symmetric) last = -1;
    if (word.role != Role::number || word.number.weak || word.partner < 0) continue;
    if (last >= 0 && p.a[last].number.unit == word.number.unit && p.a[last].key != word.key &&
        word.partner < p.a[last].partner && (p.strict || i == last + 1))
      return p.conflict(Kind::swap, last, word.partner);
    last = i;
  }
  return {};
}

}  // namespace

Found swapped(const Pair& p) {
  Block blocks[kMostBlocks];
  const int count = find_blocks(p, blocks);
  if (count == kMostBlocks && p.strict) return p.conflict(Kind::swap, blocks[1].first, -1);
  if (count <= 1) return reversed_by_passive(p);
  if (const Found found = traded_places(p, blocks, count)) return found;
  if (const Found found = reversed_by_preposition(p)) return found;
  return p.allows(0) ? reordered_numbers(p) : Found();
}

}  // namespace sba::conflicts
