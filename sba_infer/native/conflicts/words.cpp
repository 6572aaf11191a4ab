#include "words.h"

#include <utility>

namespace sba::conflicts {
namespace {

bool is_one_of(char32_t c, Chars chars) { return chars.find(c) != Chars::npos; }

uint64_t hash_of(Chars chars) {
  uint64_t hash = 0;
  for (const char32_t c : chars) hash = mix(hash, c);
  return mix(0, hash);
}

class WordReader {
 public:
  WordReader(const Lexicon& lexicon, Words& words)
      : lexicon_(lexicon), atoms_(words.atoms), words_(words) {}

  void read() {
    while (at_ < atoms_.size()) {
      const Phrase phrase = longest_phrase(lexicon_, atoms_, at_, Reading::plain);
      if (number(phrase)) continue;
      switch (atoms_[at_].shape) {
        case Shape::han:
          chinese(best_cut(phrase));
          break;
        case Shape::letter:
          latin(phrase);
          break;
        case Shape::emoji:
          emoji(phrase);
          break;
        default:
          punctuation(phrase);
      }
    }
  }

 private:
  // The role is the entry's unless another is given, and a word without an entry is unknown.
  Word* add(Phrase phrase, Role role = Role::absent) {
    const size_t first = std::exchange(at_, phrase.end);
    const bool known = phrase.entry.role() != Role::absent;
    if (role == Role::absent) role = known ? phrase.entry.role() : Role::unknown;
    if (role == Role::ignored) return starts_sentence_ = false, nullptr;
    const uint64_t key = known ? phrase.entry.meaning() : hash_of(atoms_.spelling(first, at_ - 1));
    words_.push_back({key,
                      uint32_t(first),
                      uint32_t(at_ - 1),
                      sentence_,
                      phrase.entry,
                      role,
                      std::exchange(paused_, false),
                      false,
                      {}});
    starts_sentence_ = false;
    return &words_.back();
  }

  bool after(Role role) const {
    return !words_.empty() && words_.back().role == role && words_.back().last + 1 == at_;
  }
  bool touches(Shape shape) const { return atoms_.glued(at_) && atoms_.has(at_ - 1, shape); }

  void add_number(Entry entry, const Number& number, bool in_code) {
    Word& word = *add({entry, number.end}, Role::number);
    word.number = number, word.in_code = in_code;
    word.key = mix(number.key(), number.unit);
    note_other_reading(words_.size() - 1);
  }

  // Some numbers have a second reading, which the words before them decide.
  void note_other_reading(int i) {
    const auto follows = [&](Chars word) { return i > 0 && words_.spelling(i - 1) == word; };
    Number& number = words_[i].number;
    // The number that this one completes, as in 3:30 and 1/2.
    Number* const first =
        i > 1 && words_[i - 2].role == Role::number ? &words_[i - 2].number : nullptr;
    if (first && follows(U"/") && first->value < number.value && number.value <= 8) {
      first->also = first->value / number.value;
    } else if (atoms_.is(at_ - 1, U"年") && number.value >= 2000 && number.value < 2100) {
      number.also = number.value - 2000;
    } else if (number.unit &&
               (follows(U"下午") || follows(U"晚上") || number.unit == unit(U"pm"))) {
      Number& hour = first && follows(U":") ? *first : number;
      if (hour.value < 12) hour.also = hour.value + 12;
    }
  }

  bool number(Phrase phrase) {
    const Role role = phrase.entry.role();
    const bool digit = atoms_[at_].shape == Shape::digit;
    if (!digit && role != Role::numeral && role != Role::multiplier && !phrase.entry.precedes() &&
        !atoms_.is(at_, U"-") && !atoms_.is(at_, U"a") && !atoms_.is(at_, U"an"))
      return false;
    if (!digit && touches(Shape::digit) && atoms_.has(at_, Shape::letter)) return false;
    if (after(Role::number) && atoms_.is(at_, U"半") &&
        atoms_.is(at_ - 1, U"点"))  // it counts minutes
      return add_number({}, {30, 0, 0, false, at_ + 1}, false), true;
    const bool in_code = digit && touches(Shape::letter) && after(Role::code);
    const Number found = read_number(lexicon_, atoms_, at_, phrase, after(Role::number), in_code);
    if (found.end) add_number(found.end == phrase.end ? phrase.entry : Entry{}, found, in_code);
    return found.end;
  }

  // The longest word is not always right: 不同意 is 不 and 同意. Of two ways to cut three
  // characters, this takes the one whose rarer word is more frequent, since meanings are numbered
  // in that order.
  Phrase best_cut(Phrase longest) const {
    if (longest.end != at_ + 2 || !atoms_.has(at_ + 2, Shape::han)) return longest;
    const Phrase overlapping = longest_phrase(lexicon_, atoms_, at_ + 1, Reading::plain);
    if (overlapping.end != at_ + 3) return longest;
    const Phrase next = longest_phrase(lexicon_, atoms_, at_ + 2, Reading::plain);
    const Entry single = lexicon_.find(mix(0, atoms_[at_].hash), Reading::plain);
    const auto rarity = [](Entry a, Entry b) { return std::max(a.meaning() - 1, b.meaning() - 1); };
    const bool shorter = next.end == at_ + 3 && single.role() != Role::numeral &&
                         rarity(single, overlapping.entry) < rarity(longest.entry, next.entry);
    return shorter ? Phrase{single, at_ + 1} : longest;
  }

  void chinese(Phrase phrase) {
    if (phrase.entry.role() == Role::negation) {
      // 能不能 and 吃了没 ask, and deny nothing.
      if (atoms_.has(at_ - 1, Shape::han) && phrase.end == at_ + 1 && at_ + 1 < atoms_.size())
        for (const size_t size : {1, 2})
          if (at_ >= size && at_ + size < atoms_.size() &&
              atoms_.spelling(at_ - size, at_ - 1) == atoms_.spelling(at_ + 1, at_ + size)) {
            if (!words_.empty() && words_.back().first + size == at_) words_.pop_back();
            ++at_;
            return;
          }
      if (!atoms_.has(phrase.end, Shape::han) && !atoms_.has(phrase.end, Shape::letter) &&
          !atoms_.has(phrase.end, Shape::digit) && atoms_.has(at_ - 1, Shape::han) &&
          (atoms_.is(at_ - 1, U"了") || atoms_.spelling(at_, phrase.end - 1) == U"不"))
        return void(add(phrase, Role::ignored));
    }
    add(phrase);
  }

  void latin(Phrase phrase) {
    const Chars spelled = atoms_.spelling(at_, at_);
    if (spelled.starts_with(U"http") && spelled.find(U"://") != Chars::npos)
      return void(add({{}, at_ + 1}, Role::code));
    if (phrase.entry.role() == Role::absent) {
      if (spelled.ends_with(U"n't")) return void(add({plain(U"not"), at_ + 1}));
      if (const size_t mark = spelled.rfind('\''); mark != Chars::npos && spelled.size() - mark < 4)
        return with_clitic(spelled.substr(0, mark), spelled.substr(mark));
      if (spelled.size() > 4 && spelled.ends_with('s'))
        if (const Entry one = plain(spelled.substr(0, spelled.size() - 1));
            one.role() >= Role::light)
          phrase.entry = one;
    }
    if (touches(Shape::digit) || atoms_.glued(at_ + 1, Shape::digit) || symbol_follows()) {
      add({plain(spelled), at_ + 1}, Role::code)->in_code = true;
      return;
    }

    const bool capital = atoms_[at_].capital && !starts_sentence_ && !title_case_;
    if (phrase.entry.capitalised() && phrase.end == at_ + 1) {
      const Entry other = lexicon_.find(mix(0, atoms_[at_].hash), Reading::capitalised);
      const bool among_chinese = touches(Shape::han) || atoms_.has(at_ + 1, Shape::han);
      if (capital || among_chinese || (is_date(other) && date_is_likely())) phrase.entry = other;
    }
    if (spelled == U"i" && capital && !paused_ && at_ > 1 && atoms_[at_ - 1].capital &&
        (after(Role::name) || after(Role::common)))  // World War I
      return add_number({}, {1, 0, 0, true, at_ + 1}, false);
    const Role role = phrase.entry.role();
    if (role == Role::month) {
      const double value = lexicon_.value(phrase.entry.meaning());
      return add_number(phrase.entry, {value, 0, unit(U"月"), false, phrase.end}, false);
    }
    // In "How To Buy A Car", capitals mark no names.
    if (capital && spelled.size() > 1 && (role == Role::ignored || role == Role::function))
      title_case_ = spelled.size() > 3 || role == Role::function || spelled == U"the";
    const bool ends_phrase =
        after(Role::function) && !atoms_.has(phrase.end, Shape::letter);  // in Go
    const bool is_name = capital && (role == Role::absent || role == Role::common ||
                                     (role == Role::light && ends_phrase));
    add(phrase, is_name ? Role::name : Role::absent);
  }

  void with_clitic(Chars host, Chars clitic) {
    const size_t atom = at_;
    const Entry entry = plain(host);
    const bool capital = atoms_[at_].capital && !starts_sentence_ && !title_case_;
    const bool is_name = capital && (entry.role() == Role::absent || entry.role() == Role::common);
    Word* word = add({entry, at_ + 1}, is_name ? Role::name : Role::absent);
    if (word && entry.role() == Role::absent) word->key = hash_of(host);
    if (word && word->is_content() && clitic == U"'s") at_ = atom, add({plain(U"的"), atom + 1});
  }

  Entry plain(Chars spelled) const { return lexicon_.find(hash_of(spelled), Reading::plain); }

  uint32_t unit(Chars spelled) const {
    return lexicon_.find(hash_of(spelled), Reading::unit).meaning();
  }

  bool is_date(Entry entry) const {
    return entry.role() == Role::month ||
           (lexicon_.set(entry.meaning()) && lexicon_.set_kind(entry.meaning()) == Kind::date);
  }

  bool date_is_likely() const {
    for (const Chars before : {U"in", U"on", U"of", U"until", U"next", U"last", U"from", U"since"})
      if (atoms_.is(at_ - 1, before)) return true;
    const Role next = longest_phrase(lexicon_, atoms_, at_ + 1, Reading::plain).entry.role();
    return after(Role::number) || atoms_.has(at_ + 1, Shape::digit) || next == Role::numeral;
  }

  // Whether the atom at `i` ends a name such as C#, S24+ or the grade A-.
  bool is_symbol(size_t i) const {
    if (!atoms_.glued(i) || !is_one_of(atoms_[i].first, U"+#-*")) return false;
    if (atoms_.glued(i + 1, Shape::digit) || atoms_.glued(i + 1, Shape::letter))
      return atoms_[i].first == '+' && atoms_.is(i - 1, U"+");  // C++17
    const bool after_letter =
        atoms_.has(i - 1, Shape::letter) && atoms_.spelling(i - 1, i - 1).size() == 1;
    return is_one_of(atoms_[i].first, U"+#") || after_letter;
  }
  bool symbol_follows() const {
    return is_symbol(at_ + 1) ||
           (atoms_.glued(at_ + 1) && atoms_.is(at_ + 1, U"+") && is_symbol(at_ + 2));
  }

  void emoji(Phrase phrase) {
    size_t end = at_ + 1;
    while (end < atoms_.size() && atoms_[end].hash == atoms_[at_].hash) ++end;
    if (is_one_of(atoms_[at_].first, U"⭐★"))  // a rating
      return add_number({}, {double(end - at_), 0, 0, false, end}, false);
    add(phrase, phrase.entry.role() == Role::ignored ? Role::ignored : Role::emoji);
    at_ = end;
  }

  // An operator such as && or ===, or a sign that stands apart and so is what the text is about.
  bool symbol() {
    const char32_t c = atoms_[at_].first;
    size_t end = at_ + 1;
    while (end < at_ + 4 && atoms_.glued(end) && atoms_[end].first == c) ++end;
    const auto is_latin = [&](size_t i) {
      return atoms_.has(i, Shape::letter) || atoms_.has(i, Shape::digit);
    };
    const bool between_words =
        !starts_sentence_ && !atoms_.glued(at_) && !atoms_.glued(end) && is_latin(end);
    const bool is_sign =
        end == at_ + 1 && ((is_one_of(c, U"@%#~") && between_words) || is_one_of(c, U"$€£¥₹"));
    if (!is_sign && !(is_one_of(c, U"&|=") && end - at_ == 2u + (c == '='))) return false;
    add({{}, end}, Role::code);
    return true;
  }

  void punctuation(Phrase phrase) {
    const char32_t c = atoms_[at_].first;
    if (!words_.empty() && words_.back().in_code && words_.back().last + 1 == at_ &&
        (is_symbol(at_) || (c == '+' && is_symbol(at_ + 1)))) {
      add({{}, at_ + 1}, Role::code)->in_code = true;
      return;
    }
    if (symbol()) return;
    // Some clitics are typed apart: "what 's".
    if (c == '\'' && atoms_.glued(at_ + 1) && !atoms_.glued(at_ + 2) && !words_.empty())
      for (const Chars clitic : {U"s", U"m", U"d", U"re", U"ll", U"ve"})
        if (atoms_.is(at_ + 1, clitic)) {
          const bool owns = clitic == U"s" && words_.back().is_content();
          return void(add({plain(U"的"), at_ + 2}, owns ? Role::absent : Role::ignored));
        }
    // Between words, these are a dash, emphasis and "or". Elsewhere they are arithmetic.
    const auto is_operand = [&](size_t i) {
      return atoms_.has(i, Shape::digit) || atoms_.is(i, U"(") || atoms_.is(i, U")") ||
             (atoms_.has(i, Shape::letter) && atoms_.spelling(i, i).size() == 1);
    };
    const bool between_operands = is_operand(at_ - 1) && is_operand(at_ + 1);
    const bool parts_digits =
        c == ':' && touches(Shape::digit) && atoms_.glued(at_ + 1, Shape::digit);
    const bool is_word =
        is_one_of(c, U"-*/^") ? between_operands : phrase.entry.role() != Role::absent;
    if (is_word || parts_digits) {
      // In a date or a range, the mark only keeps the numbers in their order.
      const bool separates = is_one_of(c, U"-/:") && touches(Shape::digit);
      return void(add(phrase, separates ? Role::function : Role::absent));
    }
    const bool abbreviates =
        c == '.' &&
        (atoms_.glued(at_ + 1, Shape::letter) ||
         (atoms_.has(at_ - 1, Shape::letter) && atoms_.spelling(at_ - 1, at_ - 1).size() <= 2));
    const bool stops = is_one_of(c, U".!?;:。\n") && !abbreviates;
    sentence_ += stops || (c == ',' && atoms_.has(at_ - 1, Shape::han));
    starts_sentence_ |= stops;
    paused_ |= stops || is_one_of(c, U",、/()");
    ++at_;
  }

  const Lexicon& lexicon_;
  const Atoms& atoms_;
  Words& words_;
  size_t at_ = 0;
  uint32_t sentence_ = 0;
  bool starts_sentence_ = true, paused_ = false, title_case_ = false;
};

}  // namespace

void Words::read(const Lexicon& lexicon, Text text) {
  clear();
  atoms.read(lexicon, text);
  WordReader(lexicon, *this).read();
}

}  // namespace sba::conflicts
