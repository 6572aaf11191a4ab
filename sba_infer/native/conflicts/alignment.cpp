#include "alignment.h"

#include <algorithm>
#include <bit>

namespace sba::conflicts {
namespace {

constexpr size_t kLongestWord = 32;  // that may be a typo

// Whether `edits` insertions, deletions, replacements or swaps of neighbours turn a into b.
bool within_edits(Chars a, Chars b, int edits) {
  while (!a.empty() && !b.empty() && a[0] == b[0]) a.remove_prefix(1), b.remove_prefix(1);
  if (a.empty() || b.empty()) return int(a.size() + b.size()) <= edits;
  if (edits-- == 0) return false;
  const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return within_edits(a.substr(1), b, edits) || within_edits(a, b.substr(1), edits) ||
         within_edits(a.substr(1), b.substr(1), edits) ||
         (swapped && within_edits(a.substr(2), b.substr(2), edits));
}

// A typo is a word that is not in the lexicon, and is close to one that is.
bool is_typo(const Side& a, int i, const Side& b, int j, bool strict) {
  const int known = (a[i].entry.role() != Role::absent) + (b[j].entry.role() != Role::absent);
  const int names = (a[i].role == Role::name) + (b[j].role == Role::name);
  const auto may_be_slip = [](const Side& side, const Word& word, const Word& meant) {
    return word.entry.rare() && !side.atoms[word.first].capital && !meant.entry.rare() &&
           meant.role != Role::name;
  };
  const bool makes_rare_word =
      !strict && (may_be_slip(a, a[i], b[j]) || may_be_slip(b, b[j], a[i]));
  if ((known == 2 && !makes_rare_word) || a.shape(i) != Shape::letter ||
      b.shape(j) != Shape::letter || a[i].role == Role::code || b[j].role == Role::code)
    return false;
  const Chars x = a.spelling(i), y = b.spelling(j);
  const auto [shorter, longer] = std::minmax({x.size(), y.size()});
  if (longer > kLongestWord || longer - shorter > 2 || shorter < 3) return false;
  const bool swapped = x != y && std::ranges::is_permutation(x, y) && within_edits(x, y, 1);
  if (known == 0)
    return !strict && shorter >= 5 &&
           (swapped || ((names < 2 || shorter >= 9) && within_edits(x, y, 1)));
  if (strict && names) return false;
  if (longer == 3) return swapped;
  return within_edits(x, y, shorter >= 7 && !strict && !names && known == 1 ? 2 : 1);
}

// Whether a word is another with a prefix that undoes it, as "unpin" is. Dictionaries lack many.
bool undoes(Chars word, Chars other) {
  if (other.size() < 3 || !word.ends_with(other)) return false;
  word.remove_suffix(other.size());
  return word == U"un" || word == U"non" || word == U"anti" ||
         (other.size() > 5 && (word == U"de" || word == U"dis"));
}

// Whether two words are one stem with different endings, as "blogs" and "blogging" are.
bool share_stem(Chars x, Chars y) {
  const auto is_ending = [](Chars word, size_t stem) {
    Chars ending = word.substr(stem);
    if (ending.size() > 2 && ending[0] == word[stem - 1]) ending.remove_prefix(1);
    if (ending.ends_with('s')) ending.remove_suffix(1);
    for (const Chars known : {U"", U"e", U"y", U"ie", U"ed", U"ing", U"ion", U"ation", U"ment",
                              U"ism", U"n", U"an", U"ian", U"al", U"ic", U"ly"})
      if (ending == known) return true;
    return false;
  };
  const size_t common = std::ranges::mismatch(x, y).in1 - x.begin();
  for (size_t stem = common; stem >= 4 && stem + 2 > common; --stem)
    if (is_ending(x, stem) && is_ending(y, stem)) return true;
  return false;
}

// Chinese words that share a character mostly share a meaning, unless it is the last one, as in
// 黄瓜 and 南瓜, or 结婚 and 离婚.
bool share_character(const Side& a, int i, const Side& b, int j) {
  const Chars x = a.spelling(i), y = b.spelling(j);
  if (std::max(a[i].role, b[j].role) > Role::common || x.size() + y.size() < 3) return false;
  const bool siblings = x.back() == y.back() && x.size() > 1 && y.size() > 1;
  const size_t shared =
      std::ranges::count_if(x, [&](char32_t c) { return y.find(c) != Chars::npos; });
  return !siblings && 2 * shared >= std::min(x.size(), y.size());
}

// "Where do I pay?" asks what "How do I pay?" does, but "Where did he die?" does not.
bool asks_how_to(const Side& side, int i) {
  return side.shape(i) == Shape::han || (i + 2 < side.size() && side[i + 2].role == Role::pronoun);
}

// In 西安去兰州, 去 is the preposition that 到 is.
bool says_to(const Side& side, int i) {
  return side.spelling(i) == U"到" || side.spelling(i) == U"去";
}

// A credit card is a card.
bool is_kind_of(const Side& a, int i, const Side& b, int j) {
  return a[i].role == Role::common && b[j].role == Role::common && a.shape(i) == Shape::letter &&
         a[i].first < a[i].last && b[j].first == b[j].last &&
         a.atoms[a[i].last].hash == b.atoms[b[j].last].hash;
}

bool is_subsequence(Chars part, Chars whole) {
  for (const char32_t c : whole)
    if (!part.empty() && part[0] == c) part.remove_prefix(1);
  return part.empty();
}

// The last word of the run of leftovers from `first` that spells `word`, in full (log in) or by its
// initials (single sign-on). -1 if there is none.
int spelled_by(Chars word, const Side& side, int first, bool initials) {
  int last = first;
  for (size_t atom = side[first].first; atom < side.atoms.size() && !word.empty(); ++atom) {
    if (atom > side[last].last && last + 1 < side.size() && atom >= side[last + 1].first) ++last;
    const Chars part = side.atoms.spelling(atom, atom).substr(0, initials ? 1 : Chars::npos);
    if (!side[last].alone() || atom > side[first].first + 2 * kLongestWord) return -1;
    if (word.starts_with(part))
      word.remove_prefix(part.size());
    else if (atom == side[first].first || (atom <= side[last].last && side[last].is_content()) ||
             (!initials && side.atoms.has(atom, Shape::letter)))
      return -1;
    if (word.empty() && atom == side[first].first) return -1;
  }
  return word.empty() ? last : -1;
}

// Consecutive leftover words of Chinese, which the two texts may have cut differently.
struct Run {
  int first, last;
  Chars chars;
  bool has_name = false, has_long_word = false, has_negation = false;
};

void find_runs(const Side& side, std::vector<Run>& runs) {
  runs.clear();
  for (const int i : side.leftovers) {
    if (side.shape(i) != Shape::han) continue;
    if (runs.empty() || runs.back().last + 1 != i || side[i].after_pause)
      runs.push_back({i, i, {}});
    Run& run = runs.back();
    run.last = i;
    run.chars = side.atoms.spelling(side[run.first].first, side[i].last);
    run.has_name |= side[i].role == Role::name;
    run.has_negation |= side[i].role == Role::negation;
    run.has_long_word |= side[i].last > side[i].first;
  }
}

void cover(Side& side, int first, int last) {
  for (int i = first; i <= last; ++i)
    if (side[i].role != Role::number || side[i].number.weak) side[i].partner = Word::kCovered;
}

}  // namespace

void Alignment::align(const Lexicon& lexicon, Text first, Text second, bool strict) {
  a.read(lexicon, first);
  b.read(lexicon, second);
  opposites.clear();
  pair_equal_words();
  list_leftovers();
  if (a.leftovers.empty() || b.leftovers.empty()) return;
  cover_chinese(lexicon, true);
  if (!strict) cover_other_cuts();
  list_leftovers();
  pair_related_words(lexicon, strict);
  list_leftovers();
  cover_phrases(a, b, strict);
  cover_phrases(b, a, strict);
  cover_chinese(lexicon, strict);
  list_leftovers();
}

Alignment::Slot& Alignment::slot(uint64_t key) {
  const size_t mask = slots_.size() - 1;
  size_t at = mix(0, key) & mask;
  while (slots_[at].in_a + slots_[at].in_b && slots_[at].key != key) at = (at + 1) & mask;
  slots_[at].key = key;
  return slots_[at];
}

bool Alignment::link(int i, int j) {
  if (i < 0 || j < 0 || i >= a.size() || j >= b.size() || a[i].key != b[j].key || !a[i].alone() ||
      !b[j].alone())
    return false;
  a[i].partner = j, b[j].partner = i;
  return true;
}

// As a diff does it: the common start and end, then runs around the words that each text has once.
void Alignment::pair_equal_words() {
  const auto link_run = [this](int i, int j, int step) {
    while (link(i, j)) i += step, j += step;
  };
  link_run(0, 0, 1);
  link_run(a.size() - 1, b.size() - 1, -1);

  slots_.assign(std::bit_ceil(size_t(2 * (a.size() + b.size()) + 1)), {0, 0, 0, -1});
  next_.resize(b.size());
  for (const Word& word : a) ++slot(word.key).in_a;
  for (int j = b.size(); j--;) {
    Slot& same = slot(b[j].key);
    ++same.in_b, next_[j] = same.head, same.head = j;
  }
  for (Word& word : b) word.repeated = slot(word.key).in_b > 1;
  for (int i = 0; i < a.size(); ++i) {
    const Slot& same = slot(a[i].key);
    a[i].repeated = same.in_a > 1;
    if (same.in_a == 1 && same.in_b == 1 && link(i, same.head))
      link_run(i + 1, same.head + 1, 1), link_run(i - 1, same.head - 1, -1);
  }
  for (int i = 0; i < a.size(); ++i) {
    if (!a[i].alone()) continue;
    int& j = slot(a[i].key).head;
    while (j >= 0 && !b[j].alone()) j = next_[j];
    link_run(i, j, 1);
  }
}

void Alignment::list_leftovers() {
  for (Side* side : {&a, &b}) {
    side->leftovers.clear();
    for (int i = 0; i < side->size() && side->leftovers.size() < kMostLeftovers; ++i)
      if ((*side)[i].alone()) side->leftovers.push_back(i);
  }
}

void Alignment::pair_related_words(const Lexicon& lexicon, bool strict) {
  struct Candidate {
    int i, j;
    Relation relation;
  };
  thread_local std::vector<Candidate> candidates;
  candidates.clear();
  for (const int i : a.leftovers)
    for (const int j : b.leftovers) {
      const Word &x = a[i], &y = b[j];
      Relation relation = Relation::none;
      if (x.role == Role::number && y.role == Role::number) {
        if (same_amount(lexicon, x.number, y.number) &&
            (!strict || x.number.key() == y.number.key()))
          relation = Relation::synonym;
      } else if (x.role == Role::negation && y.role == Role::negation) {
        relation = strict ? Relation::none : Relation::near;
      } else if (!x.in_code && !y.in_code) {
        relation = lexicon.relation(x.entry.meaning(), y.entry.meaning());
        const bool has_number = x.role == Role::number || y.role == Role::number;
        if (has_number && relation != Relation::opposite) continue;
        // With capitals, Gold and Platinum are two names, however near the two words are.
        const auto only_capitalised = [](const Word& w) {
          return w.role == Role::name && w.entry.role() == Role::common;
        };
        if (relation == Relation::near && only_capitalised(x) && only_capitalised(y))
          relation = Relation::none;
        if (relation == Relation::near && x.role == Role::function &&
            lexicon.set(x.entry.meaning()) && !asks_how_to(a, i))
          relation = Relation::none;
        if (relation == Relation::none &&
            (is_kind_of(a, i, b, j) || is_kind_of(b, j, a, i) || (says_to(a, i) && says_to(b, j))))
          relation = Relation::near;
        if (relation == Relation::none && x.is_content() && y.is_content() &&
            (undoes(a.spelling(i), b.spelling(j)) || undoes(b.spelling(j), a.spelling(i))))
          relation = Relation::opposite;
        if (relation == Relation::none && is_typo(a, i, b, j, strict)) relation = Relation::synonym;
        const uint8_t set = lexicon.set(x.entry.meaning());
        if (relation == Relation::none && std::min(x.role, y.role) >= Role::light &&
            (!set || set != lexicon.set(y.entry.meaning())) &&
            (a.shape(i) == Shape::han ? share_character(a, i, b, j)
                                      : share_stem(a.spelling(i), b.spelling(j))))
          relation = Relation::near;
      }
      if (relation != Relation::none) candidates.push_back({i, j, relation});
    }

  // A word is its synonym's before it is another's opposite, and that before it is merely near one.
  for (const Relation wanted : {Relation::synonym, Relation::opposite, Relation::near})
    for (const auto [i, j, relation] : candidates) {
      if (relation != wanted || !a[i].alone() || !b[j].alone()) continue;
      const auto is_opposed = [i = i, j = j](auto o) { return o.first == i || o.second == j; };
      if (relation == Relation::opposite)
        opposites.emplace_back(i, j);
      else if (relation == Relation::synonym ||
               (!strict && std::ranges::none_of(opposites, is_opposed)))
        a[i].partner = j, b[j].partner = i;
    }
}

void Alignment::cover_phrases(Side& one, Side& other, bool strict) {
  for (const int i : one.leftovers) {
    if (one.shape(i) != Shape::letter || one[i].role < Role::light || one[i].role == Role::number)
      continue;
    const Chars word = one.spelling(i);
    for (const int j : other.leftovers) {
      if (!one[i].alone() || other.atoms[other[j].first].first != word[0]) continue;
      int last = spelled_by(word, other, j, false);
      if (last < 0 && !strict && word.size() <= 5) last = spelled_by(word, other, j, true);
      if (last >= 0) cover(one, i, i), cover(other, j, last);
    }
  }
}

// 开发|票 and 发票 … 开 have the same characters, which the lexicon has cut in two ways.
void Alignment::cover_other_cuts() {
  uint64_t balance = 0;
  for (const Side* side : {&a, &b}) {
    if (side->leftovers.size() != 2) return;
    for (const int i : side->leftovers) {
      if (side->shape(i) != Shape::han || (*side)[i].role != Role::common) return;
      for (const char32_t c : side->spelling(i)) balance += side == &a ? mix(0, c) : -mix(0, c);
    }
  }
  if (balance) return;
  for (Side* side : {&a, &b})
    for (const int i : side->leftovers) cover(*side, i, i);
}

void Alignment::cover_chinese(const Lexicon& lexicon, bool strict) {
  thread_local std::vector<Run> in_a, in_b;
  find_runs(a, in_a);
  find_runs(b, in_b);
  const auto alike = [&](char32_t c, char32_t d) { return c == d || lexicon.sound_alike(c, d); };
  for (const Run& x : in_a)
    for (const Run& y : in_b) {
      const auto opposed = [&](auto o) { return o.first >= x.first && o.first <= x.last; };
      if (!a[x.first].alone() || !b[y.first].alone() || std::ranges::any_of(opposites, opposed))
        continue;
      // An input method's slip sounds right, but usually makes no word.
      const bool makes_no_word = x.last - x.first != y.last - y.first;
      const bool slip = (strict ? makes_no_word && !x.has_negation && !y.has_negation
                                : makes_no_word || !(x.has_name && y.has_name)) &&
                        std::ranges::equal(x.chars, y.chars, alike);
      const bool short_form =
          !strict && x.has_long_word && y.has_long_word && !x.has_negation && !y.has_negation &&
          (is_subsequence(x.chars, y.chars) || is_subsequence(y.chars, x.chars));
      if (x.chars == y.chars || slip || short_form)
        cover(a, x.first, x.last), cover(b, y.first, y.last);
    }
}

}  // namespace sba::conflicts
