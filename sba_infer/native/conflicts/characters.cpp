// The rules that read Chinese by its characters. The lexicon cuts an unknown word into pieces, and
// one other character can move the cuts, so that the alignment pairs what are no words.
#include "pair.h"

namespace sba::conflicts {
namespace {

constexpr size_t kLongestName = 8;
constexpr size_t kLeastFrame = 4;  // characters that two texts share around two names

// The atoms in which a text differs from another, and the words that touch them.
struct Stretch {
  const Side& side;
  size_t from, to;
  int first, last;

  Stretch(const Side& text, size_t start, size_t end) : side(text), from(start), to(end) {
    first = std::ranges::lower_bound(side, from, {}, &Word::last) - side.begin();
    last = std::ranges::lower_bound(side, to, {}, &Word::first) - side.begin() - 1;
  }

  Chars chars() const { return side.atoms.spelling(from, to - 1); }
  const Word& word() const { return side[first]; }

  bool is_chinese() const {
    for (size_t at = from; at < to; ++at)
      if (!side.atoms.has(at, Shape::han)) return false;
    return from < to && to - from <= kLongestName && first <= last;
  }

  // A name that the lexicon lacks falls apart into single characters, of which some are no words.
  bool may_be_name() const {
    int pieces = 0, words = 0;
    for (int i = first; i <= last; ++i) {
      const Word& word = side[i];
      if (word.role == Role::unknown) return true;
      if (word.role == Role::negation || word.role == Role::pronoun) return false;
      pieces += word.role == Role::name ? 2 : word.first == word.last;
      words += word.role != Role::name && word.first < word.last;
    }
    return pieces >= 2 && !words;
  }

  bool is_long_noun() const {
    return first == last && to - from > 2 && word().entry.part() == Part::noun;
  }

  Span span() const {
    return {side.atoms[std::min<size_t>(from, side[first].first)].begin,
            side.atoms[std::max<size_t>(to - 1, side[last].last)].end};
  }
};

size_t without_closing_marks(const Atoms& atoms) {
  size_t end = atoms.size();
  while (atoms.has(end - 1, Shape::punctuation)) --end;
  return end;
}

std::optional<Kind> other_character(const Lexicon& lexicon, const Stretch& x, const Stretch& y) {
  const char32_t c = x.chars()[0], d = y.chars()[0];
  const auto signs_of_person = [&](const Stretch& s) {
    const auto is_surname = [&](int i) {
      return i >= 0 && s.side[i].is_content() && lexicon.character(s.side.spelling(i)[0]).surname;
    };
    if (s.word().role == Role::name) return 2 * is_surname(s.first);
    const bool is_given_name = is_surname(s.first - 1) && s.side.spelling(s.first - 1).size() == 1;
    return int(s.word().is_content() && s.word().first == s.word().last &&
               (is_surname(s.first) || is_given_name));
  };
  if (signs_of_person(x) + signs_of_person(y) >= 2)
    return Kind::name;  // a known name, or two likely ones
  if (x.word().first == y.word().first && x.word().last == y.word().last)
    return {};  // the other rules have judged the two words

  const Entry one = lexicon.find(mix(0, mix(0, c)), Reading::plain);
  const Entry other = lexicon.find(mix(0, mix(0, d)), Reading::plain);
  const Relation relation = lexicon.relation(one.meaning(), other.meaning());
  const auto is_small = [](Entry e) { return e.role() != Role::absent && e.role() < Role::common; };
  if (relation == Relation::opposite) return Kind::opposite;
  if (one.role() == Role::numeral && other.role() == Role::numeral &&
      one.meaning() != other.meaning())
    return Kind::number;
  if (relation != Relation::none || is_small(one) || is_small(other) || lexicon.sound_alike(c, d))
    return {};
  return x.word().role == Role::name || y.word().role == Role::name ? Kind::name : Kind::word;
}

std::optional<Kind> other_name(const Pair& p, const Stretch& x, const Stretch& y) {
  const Chars one = x.chars(), other = y.chars();
  const auto is_in_other = [&](char32_t c) {
    return std::ranges::any_of(other,
                               [&](char32_t d) { return c == d || p.lexicon.sound_alike(c, d); });
  };
  const size_t shared = std::ranges::count_if(one, is_in_other);
  if (!p.in_a || !p.in_b || 2 * shared >= std::min(one.size(), other.size())) return {};
  const bool names =
      x.may_be_name() ? y.may_be_name() || y.is_long_noun() : y.may_be_name() && x.is_long_noun();
  return names ? std::optional(Kind::name) : std::nullopt;
}

}  // namespace

// The texts are the same but for one stretch of Chinese, which is another character or name.
Found respelled(const Pair& p) {
  const Atoms &a = p.a.atoms, &b = p.b.atoms;
  size_t start = 0, a_end = without_closing_marks(a), b_end = without_closing_marks(b);
  while (start < std::min(a_end, b_end) && a[start].hash == b[start].hash) ++start;
  while (start < std::min(a_end, b_end) && a[a_end - 1].hash == b[b_end - 1].hash) --a_end, --b_end;
  const Stretch x(p.a, start, a_end), y(p.b, start, b_end);
  if (!x.is_chinese() || !y.is_chinese() || x.word().key == y.word().key ||
      p.lexicon.relation(x.word().entry.meaning(), y.word().entry.meaning()) == Relation::synonym)
    return {};
  const bool one_character = a_end == start + 1 && b_end == start + 1;
  if (!one_character && start + without_closing_marks(a) - a_end < kLeastFrame) return {};
  const auto kind = one_character ? other_character(p.lexicon, x, y) : other_name(p, x, y);
  if (!kind || !p.wanted(*kind)) return {};
  return Conflict{*kind, x.span(), y.span()};
}

}  // namespace sba::conflicts
