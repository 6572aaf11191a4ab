// The numbers in the rules say how many other words of content may differ. They were chosen on the
// validation sets of docs/conflicts.md.
#include "pair.h"

namespace sba::conflicts {
namespace {

constexpr int kShortText = 16;     // words. Longer texts that mean the same differ in more details
constexpr int kTemplateWords = 6;  // in whole sentences that two texts share
constexpr int kOutweighingWords = 24;  // at their start and end, with or without sentences
constexpr size_t kLargeText = 4096;    // characters, after which a thread frees its buffers

// How many other words may differ if two leftovers are to conflict as details. -1 if they cannot.
int allowance(const Pair& p, int i, int j) {
  const Word &x = p.a[i], &y = p.b[j];
  const int generous = std::max(p.a.size(), p.b.size()) <= kShortText ? 6 : 2;
  // They stand between the same two words, or follow one such as "from".
  const auto in_one_slot = [&] {
    return p.same_before(i, j) && (p.same_after(i, j) || (i && p.a[i - 1].role == Role::function));
  };
  if (p.same_set(x, y)) return p.kind_of(x) == Kind::word ? 1 : generous;
  if (x.role != y.role) return -1;
  switch (x.role) {
    case Role::number: {
      if (x.number.weak || y.number.weak) return p.in_place(i, j) ? 1 : -1;
      const uint8_t measure = p.lexicon.set(x.number.unit);
      if (in_one_slot()) return generous;
      if (measure && measure == p.lexicon.set(y.number.unit)) return std::min(generous, 3);
      return p.in_place(i, j) ? 2 : 1;
    }
    case Role::name:
      if (p.a.shape(i) != p.b.shape(j)) return -1;  // one may be the other's translation
      return in_one_slot() ? generous : generous > 2;
    case Role::code:
      return p.in_place(i, j) ? 4 : 0;
    case Role::emoji:
      return 0;
    default:
      return -1;
  }
}

// Each text has a number, a date, a code or a name that the other lacks.
Found details(const Pair& p) {
  for (const int i : p.a.leftovers)
    for (const int j : p.b.leftovers) {
      if (!p.a[i].is_content() || !p.b[j].is_content()) continue;
      const int most = allowance(p, i, j);
      if (most < 0 || !p.allows(most, i, j) || std::ranges::count(p.opposites, std::pair(i, j)))
        continue;
      if (const Kind kind = p.kind_of(p.a[i], p.b[j]); p.wanted(kind))
        return p.conflict(kind, i, j);
    }
  // C++ is C with more to it, and so are TR200A beside TR200, and 15 Pro beside 15.
  for (const Side* side : {&p.a, &p.b})
    for (const int i : side->leftovers) {
      if (!i || (*side)[i - 1].partner < 0 || p.kind_of((*side)[i]) != Kind::code) continue;
      const Word &word = (*side)[i], &before = (*side)[i - 1];
      const bool is_edition = !word.in_code && side->shape(i) == Shape::letter &&
                              before.role == Role::number && !before.number.weak &&
                              !before.number.unit && p.allows(1);
      if ((is_edition || (word.role == Role::code && side->continues_code(i) && p.allows(3))) &&
          p.wanted(Kind::code))
        return p.conflict_from(*side, Kind::code, i, before.partner);
    }
  return {};
}

int leftover_negation(const Side& side) {
  for (const int i : side.leftovers)
    if (side[i].role == Role::negation) return i;
  return -1;
}

// A word of one text is the opposite of a word of the other, and nothing else undoes that.
Found opposite(const Pair& p) {
  const auto& pairs = p.opposites;
  if (pairs.empty()) return {};
  const bool one_is_negated = (leftover_negation(p.a) < 0) != (leftover_negation(p.b) < 0);
  // "More visible" is "less invisible".
  const bool doubled = pairs.size() == 2 && p.a[pairs[0].first].role == Role::function &&
                       pairs[1] == std::pair(pairs[0].first + 1, pairs[0].second + 1);
  if (!p.strict && (one_is_negated || doubled)) return {};
  for (const auto& [i, j] : pairs) {
    const bool a_negates = i && p.a[i - 1].role == Role::negation;
    if (!p.strict && a_negates != (j && p.b[j - 1].role == Role::negation)) continue;
    int most = p.in_place(i, j) ? 4 : 1;
    if (std::min(p.a[i].role, p.b[j].role) < Role::light) {  // such as "to" and "from"
      if (!p.in_place(i, j)) continue;
      most = i + 1 < p.a.size() && p.same_after(i, j) && p.a[i + 1].is_content() ? 2 : 0;
    }
    if (p.allows(most, i, j)) return p.conflict(Kind::opposite, i, j);
  }
  return {};
}

// The word that the negation at `i` denies, or the text's size.
int denied_by(const Side& side, int i, Role least) {
  do ++i;
  while (i < side.size() && side[i].role < least && side[i].role != Role::negation);
  return i;
}

// One text denies what the other says in the same words.
Found negation(const Pair& p) {
  for (const Side* side : {&p.a, &p.b}) {
    const int i = leftover_negation(*side);
    if (i < 0) continue;
    const Side& other = p.other_than(*side);
    const int denied = denied_by(*side, i, Role::light);
    const bool is_shared = denied == side->size() || !(*side)[denied].alone();
    const bool said_otherwise =  // as "not allowed" is by "forbidden"
        !p.opposites.empty() ||
        std::ranges::any_of(other.leftovers, [&](int j) { return other[j].entry.denies(); });
    if (p.strict || (p.allows(is_shared) && !said_otherwise && p.leftovers() <= 3))
      return p.conflict_from(*side, Kind::negation, i, -1);
  }
  // Or both deny, but different things.
  for (int i = 0; i < p.a.size() && !p.besides(); ++i) {
    if (p.a[i].role != Role::negation || p.a[i].partner < 0 || p.a[i].repeated) continue;
    const int j = p.a[i].partner;
    const int x = denied_by(p.a, i, Role::common), y = denied_by(p.b, j, Role::common);
    if (p.a.shape(i) == Shape::han && x + y > i + j + 2) continue;  // 收不到 denies the word before
    if (x < p.a.size() && y < p.b.size() && p.a[x].partner >= 0 && p.b[y].partner >= 0 &&
        p.a[x].partner != y && p.a[x].entry.part() == p.b[y].entry.part() &&
        p.a[x].key != p.b[y].key)
      return Conflict{Kind::negation, Pair::span(p.a, i, x), Pair::span(p.b, j, y)};
  }
  return {};
}

// The leftover content of a text, if it is one word or up to four Chinese characters in a row.
std::pair<int, int> only_word(const Side& side) {
  int first = -1, last = -1;
  for (const int i : side.leftovers) {
    if (!side[i].counts()) continue;
    const bool extends = i == last + 1 && first >= 0 && side.shape(i) == Shape::han;
    if ((first >= 0 && !extends) || side[i].role == Role::number) return {-1, -1};
    first = first < 0 ? i : first, last = i;
  }
  if (first >= 0 && side.shape(first) == Shape::han && side[last].last - side[first].first >= 4)
    return {-1, -1};
  return {first, last};
}

// One word is replaced by another that is no synonym, and nothing else differs.
Found word(const Pair& p) {
  if (!p.besides()) {  // "when" for "where", or "he" for "she"
    for (const int i : p.a.leftovers)
      for (const int j : p.b.leftovers)
        if (p.same_set(p.a[i], p.b[j]) && (p.strict || (p.in_place(i, j) && p.leftovers() <= 3)) &&
            p.wanted(Kind::word))
          return p.conflict(Kind::word, i, j);
    return {};
  }
  const auto [i, i_last] = only_word(p.a);
  const auto [j, j_last] = only_word(p.b);
  if (i < 0 || j < 0 || p.a.shape(i) != p.b.shape(j) || !p.opposites.empty() ||
      p.besides() != i_last - i + j_last - j + 2 ||
      !(p.in_place(i, j) || p.in_place(i_last, j_last)))
    return {};
  const Kind kind = p.kind_of(p.a[i], p.b[j]);
  if (kind == Kind::word) {
    // Any other difference suggests a rewording, but for one as small as "do I" and "can I".
    // A question word is not small: "I forgot it" asks "How do I reset it?".
    int small = 0, light = 0;
    for (const Side* side : {&p.a, &p.b})
      for (const int n : side->leftovers) {
        small += !(*side)[n].is_content();
        light += (*side)[n].role == Role::function && p.lexicon.set((*side)[n].entry.meaning());
        light += (*side)[n].role == Role::light || (*side)[n].role == Role::vague;
      }
    const bool framed = p.a.shape(i) == Shape::letter && p.same_before(i, j) && p.same_after(i, j);
    const int shared = std::min(p.a.size() - (i_last - i + 1), p.b.size() - (j_last - j + 1));
    if (shared < 2 - (p.a.shape(i) == Shape::han && p.a.atoms.size() > 4) || light ||
        small > (framed ? 2 : 0))
      return {};
  }
  if (!p.wanted(kind)) return {};
  return Conflict{kind, Pair::span(p.a, i, i_last), Pair::span(p.b, j, j_last)};
}

struct Sentences {
  int first = -1, last = -1;  // the one with most leftovers, of those that are half leftovers
  int shared = 0;             // the words in those that both texts have whole
};

Sentences sentences_of(const Side& side) {
  Sentences found;
  for (int first = 0, end = 0, most = 0; first < side.size(); first = end) {
    int content = 0, own = 0, alone = 0;
    for (; end < side.size() && side[end].sentence == side[first].sentence; ++end)
      content += side[end].counts(), own += Pair::differs(side[end]), alone += side[end].alone();
    if (!alone) found.shared += end - first;
    if (own > most && 2 * own >= content) found.first = first, found.last = end - 1, most = own;
  }
  return found;
}

// Two different sentences stand in one opening, signature or template.
Found different_sentences(const Pair& p) {
  if (!p.in_a || !p.in_b || p.besides() < 3) return {};
  const Sentences x = sentences_of(p.a), y = sentences_of(p.b);
  if (std::min(x.shared, y.shared) < kTemplateWords || x.first < 0 || y.first < 0) return {};
  return Conflict{Kind::template_, Pair::span(p.a, x.first, x.last),
                  Pair::span(p.b, y.first, y.last)};
}

// So much is shared that the score says nothing of the rest, which differs.
Found outweighed(const Pair& p) {
  const int size = std::min(p.a.size(), p.b.size());
  if (p.besides() < 2 || size < kOutweighingWords) return {};
  int start = 0, end = 0;
  while (start < size && p.a[start].partner == start) ++start;
  while (start + end < size && p.a[p.a.size() - 1 - end].partner == p.b.size() - 1 - end) ++end;
  if (start + end < kOutweighingWords) return {};
  const auto rest = [&](const Side& side) {
    const int last = std::min(side.size() - 1 - end, start + kShortText);
    return last < start ? Span() : Pair::span(side, start, last);
  };
  return Conflict{Kind::template_, rest(p.a), rest(p.b)};
}

// In the strict form, a word that one text alone has is a conflict too.
Found one_sided(const Pair& p) {
  for (const Side* side : {&p.a, &p.b})
    for (int i = 0; i < side->size(); ++i) {
      const Word& word = (*side)[i];
      const bool only_repeats = word.repeated && word.role == Role::common && p.besides() == 1;
      if (!word.alone() || word.role == Role::emoji || only_repeats ||
          !(word.counts() || word.role == Role::vague))
        continue;
      Kind kind = p.kind_of(word);
      if (word.role == Role::number && !p.wanted(kind)) kind = Kind::number;  // as its key says
      if (p.wanted(kind)) return p.conflict_from(*side, kind, i, -1);
    }
  return {};
}

Found first_conflict(const Pair& p) {
  if (p.wanted(Kind::template_))
    if (const Found found = different_sentences(p)) return found;
  if (const Found found = details(p)) return found;
  const Found reversal = opposite(p), denial = negation(p), swap = swapped(p);
  // "A is cheaper than B" is "B is dearer than A".
  const bool undone = !p.strict && swap && (reversal || denial);
  for (const Found& found : {reversal, denial, swap})
    if (found && !undone && p.wanted(found->kind)) return found;
  if (const Found found = word(p)) return found;
  if (const Found found = respelled(p)) return found;
  if (p.wanted(Kind::template_))
    if (const Found found = outweighed(p)) return found;
  return p.strict ? one_sided(p) : Found();
}

std::strong_ordering compare(Text a, Text b) {
  for (size_t i = 0; i < a.size && a.size == b.size; ++i)
    if (a[i] != b[i]) return a[i] <=> b[i];
  return a.size <=> b.size;
}

}  // namespace

Found find_conflict(const Lexicon& lexicon, Text a, Text b, uint32_t kinds, bool strict) {
  // The texts are put in one order, so that the answer is the same whichever is given first.
  const auto order = compare(a, b);
  if (order == 0) return {};
  if (order > 0) std::swap(a, b);
  thread_local Alignment aligned;
  aligned.align(lexicon, a, b, strict);
  Found found = first_conflict(Pair(lexicon, aligned, kinds, strict));
  if (!found && strict) {  // with the looser pairs of words, a swap may show
    aligned.align(lexicon, a, b, false);
    found = first_conflict(Pair(lexicon, aligned, kinds, false));
  }
  if (found && order > 0) std::swap(found->a, found->b);
  if (b.size > kLargeText) aligned = {};
  return found;
}

uint64_t numbers_key(const Lexicon& lexicon, Text text) {
  thread_local Words words;
  words.read(lexicon, text);
  uint64_t key = 0;
  for (const Word& word : words)  // "one" may be no number, so 1 is left out
    if (word.role == Role::number && word.number.key() != Number{1}.key()) key += word.number.key();
  if (text.size > kLargeText) words = {};
  return key;
}

}  // namespace sba::conflicts
