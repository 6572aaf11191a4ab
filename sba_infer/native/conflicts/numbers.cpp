#include "numbers.h"

#include <bit>
#include <cmath>

namespace sba::conflicts {
namespace {

constexpr size_t kExactDigits = 15;  // a double holds this many
constexpr size_t kMostParts = 24;    // of one number

class NumberReader {
 public:
  NumberReader(const Lexicon& lexicon, const Atoms& atoms, size_t first)
      : lexicon_(lexicon), atoms_(atoms), at_(first) {}

  Number read(Phrase phrase, bool after_number, bool in_code) {
    if (in_code) return finished(digits());
    bool negative = false;
    if (!atoms_.has(at_, Shape::digit)) {  // as in -$5, $-5 and "minus five"
      const size_t first = at_;
      negative = !after_number && minus();
      if (const Phrase sign = here(Reading::unit);
          sign.entry.precedes() && sign.entry.role() == Role::unit) {
        take_unit(sign);
        negative = negative || minus();
      }
      if (at_ != first) phrase = here();
    }
    const size_t start = at_;
    const bool article = atoms_.is(at_, U"a") || atoms_.is(at_, U"an");
    at_ += article;
    const double value = amount(article ? here() : phrase, article);
    if (at_ == start) return {};
    const bool bare = at_ == start + 1;
    if (const Phrase unit = here(Reading::unit); !number_.unit && unit.entry.role() == Role::unit)
      if (!article || unit.end > at_ + 1 || atoms_.spelling(at_, at_).size() > 2) take_unit(unit);
    if (article && bare && !number_.unit) return {};
    number_.weak = bare && value == 1 && !number_.unit && !atoms_.has(start, Shape::digit);
    // 3.10 is a version that differs from 3.1, but $3.10 is not.
    if (number_.unit && padded_) number_.digits = 0;
    const bool and_a_half = number_.unit && atoms_.is(at_, U"半") && !atoms_.is(at_ - 1, U"点");
    at_ += and_a_half;
    return finished((value + 0.5 * and_a_half + tenths()) * (negative ? -1 : 1));
  }

 private:
  Phrase here(Reading reading = Reading::plain) const {
    return longest_phrase(lexicon_, atoms_, at_, reading);
  }

  Number finished(double value) {
    number_.value = value, number_.end = at_;
    return number_;
  }

  void take_unit(Phrase unit) {
    number_.unit = lexicon_.value(unit.entry.meaning()) ? unit.entry.meaning() : 0;
    at_ = unit.end;
  }

  bool minus() {
    const Phrase phrase = here(Reading::unit);
    const bool follows_word = atoms_.glued(at_) && atoms_.has(at_ - 1, Shape::letter);
    const bool dash = atoms_.is(at_, U"-") && atoms_.glued(at_ + 1) && !follows_word;
    if (!dash && phrase.entry.role() != Role::minus) return false;
    at_ = dash ? at_ + 1 : phrase.end;
    return true;
  }

  bool joins_digits(Chars mark) const {
    return atoms_.glued(at_) && atoms_.is(at_, mark) && atoms_.glued(at_ + 1, Shape::digit);
  }

  // Digits, with the commas that group them and the points that part them.
  double digits() {
    const size_t first = at_++;
    const auto size = [&](size_t i) { return atoms_[i].to - atoms_[i].from; };
    const auto is_group = [&] {  // 1,00,000 is how India groups them
      return size(at_ + 1) == 3 || (size(at_ + 1) == 2 && atoms_.is(at_ + 2, U","));
    };
    while (size(first) <= 3 && joins_digits(U",") && is_group()) at_ += 2;
    size_t points = 0;
    for (; joins_digits(U"."); at_ += 2) ++points;

    const Chars spelled = atoms_.spelling(first, at_ - 1);
    double value = 0, scale = 1;
    uint64_t hash = 0;
    size_t count = 0;
    bool fraction = false;
    for (const char32_t c : spelled) {
      if (c == ',') continue;
      hash = mix(hash, c);
      if (c == '.')
        fraction = true;
      else if (++count <= kExactDigits)
        value = 10 * value + (c - '0'), scale *= fraction ? 10 : 1;
    }
    value /= scale;
    padded_ =
        points == 1 && count <= kExactDigits && spelled.back() == '0' && value != std::floor(value);
    const bool leading_zero = spelled[0] == '0' && size(first) > 2;
    if (points > 1 || count > kExactDigits || leading_zero || padded_) number_.digits = hash;
    if (joins_digits(U":") && atoms_.is(at_ + 1, U"00")) at_ += 2;
    return value;
  }

  // The digits after 点, unless they are minutes: 三点五 is 3.5, and 三点五十 a time.
  double chinese_fraction() {
    if (!atoms_.is(at_, U"点")) return 0;
    double value = 0, scale = 1;
    size_t end = at_ + 1;
    for (; atoms_.has(end, Shape::han) && end < at_ + kExactDigits; ++end) {
      const Entry digit = lexicon_.find(mix(0, atoms_[end].hash), Reading::plain);
      if (digit.role() != Role::numeral || atoms_.is(end, U"半")) break;
      value = 10 * value + lexicon_.value(digit.meaning()), scale *= 10;
    }
    if (scale == 1 || atoms_.is(end, U"十") || atoms_.is(end, U"分") || atoms_.is(end, U"刻"))
      return 0;
    at_ = end;
    return value / scale;
  }

  // 一米八 is 1.8 metres, and 两块五 is 2.5 yuan.
  double tenths() {
    if (!number_.unit || !atoms_.has(at_, Shape::han) ||
        !(atoms_.is(at_ - 1, U"米") || atoms_.is(at_ - 1, U"块")))
      return 0;
    double value = 0;
    for (const double scale : {0.1, 0.01}) {
      const Entry digit = atoms_.has(at_, Shape::han)
                              ? lexicon_.find(mix(0, atoms_[at_].hash), Reading::plain)
                              : Entry{};
      const bool counts_next =
          atoms_.is(at_, U"一") && (scale < 0.1 || atoms_.has(at_ + 1, Shape::han));  // 一斤
      if (digit.role() != Role::numeral || counts_next) break;
      value += scale * lexicon_.value(digit.meaning()), ++at_;
    }
    return value;
  }

  // Sums the terms of "two hundred and five thousand" or 两万零五十.
  double amount(Phrase phrase, bool article) {
    double terms[kMostParts], current = article, last_multiplier = 0;
    size_t count = 0;
    bool has_current = article, chinese = false;
    for (size_t part = 0; part < kMostParts && at_ < atoms_.size() && !number_.digits; ++part) {
      if (part) phrase = next_part(count > 0 && !has_current);
      const bool han = atoms_.has(at_, Shape::han);
      const Role role = phrase.entry.role();
      double value = lexicon_.value(phrase.entry.meaning());
      const bool short_form = part && has_current && atoms_.glued(at_) &&
                              (atoms_.is(at_, U"k") || atoms_.is(at_, U"w"));
      if (short_form) value = atoms_.is(at_, U"k") ? 1e3 : 1e4, phrase.end = at_ + 1;

      if (atoms_.has(at_, Shape::digit)) {
        if (has_current || (part && !atoms_.glued(at_))) break;
        current = digits(), has_current = true;
      } else if (role == Role::multiplier || short_form) {
        while (count && terms[count - 1] < value) current += terms[--count];
        terms[count++] = (current ? current : 1) * value;
        current = 0, has_current = false, last_multiplier = value, chinese = han;
        at_ = phrase.end;
      } else if (role == Role::numeral) {
        const bool digit_by_digit =
            han && value >= 0 && value != 0.5 && part && atoms_.has(at_ - 1, Shape::han);
        const bool after_tens = !han && current >= 20 && std::fmod(current, 10) == 0 &&
                                value < 10 && atoms_.has(at_ - 1, Shape::letter);
        if (has_current && !digit_by_digit && !after_tens) break;
        // 一万一天 is "10,000 for one day".
        if (han && value == 1 && last_multiplier > 10 && chinese && names_a_time(at_ + 1)) break;
        if (value == 0) chinese = false;
        current = (after_tens ? current : 10 * current) + value, has_current = true;
        at_ = phrase.end;
      } else if (const double fraction = part ? chinese_fraction() : 0) {
        current += fraction, has_current = true, chinese = false;
      } else {
        break;
      }
    }
    if (chinese && current < 10) current *= last_multiplier / 10;  // 三千五 is 3,500
    while (count) current += terms[--count];
    return current;
  }

  bool names_a_time(size_t at) const {
    return atoms_.is(at, U"天") || atoms_.is(at, U"年") ||
           (atoms_.is(at, U"个") && atoms_.is(at + 1, U"月"));
  }

  // Inside a number, 十分 is "ten" and a unit, and not the word "very".
  Phrase next_part(bool after_multiplier) {
    if (after_multiplier && atoms_.is(at_, U"and") &&
        longest_phrase(lexicon_, atoms_, at_ + 1, Reading::plain).entry.role() == Role::numeral)
      ++at_;
    if (!atoms_.has(at_, Shape::han)) return here();
    const bool is_unit = here(Reading::unit).entry.role() == Role::unit;  // as 千克 is
    return {is_unit ? Entry{} : lexicon_.find(mix(0, atoms_[at_].hash), Reading::plain), at_ + 1};
  }

  const Lexicon& lexicon_;
  const Atoms& atoms_;
  size_t at_;
  Number number_;
  bool padded_ = false;  // its fraction ends in 0
};

bool equal(double a, double b) { return std::abs(a - b) <= 1e-12 * std::abs(a); }

}  // namespace

Phrase longest_phrase(const Lexicon& lexicon, const Atoms& atoms, size_t first, Reading reading) {
  Phrase longest{{}, first + 1};
  uint64_t hash = 0;
  for (size_t at = first; at < atoms.size(); ++at) {
    const Entry entry = lexicon.find(hash = mix(hash, atoms[at].hash), reading);
    if (entry.role() != Role::absent || at == first) longest = {entry, at + 1};
    if (!entry.continues()) break;
  }
  return longest;
}

uint64_t Number::key() const {
  // Rounding to 48 bits makes 1.1 * 1000 the same as 1100.
  return digits ? digits : mix(1, (std::bit_cast<uint64_t>(value + 0.0) + 8) >> 4);
}

Number read_number(const Lexicon& lexicon, const Atoms& atoms, size_t first, Phrase phrase,
                   bool after_number, bool in_code) {
  return NumberReader(lexicon, atoms, first).read(phrase, after_number, in_code);
}

bool same_amount(const Lexicon& lexicon, const Number& a, const Number& b) {
  const bool same_count =
      a.key() == b.key() || (a.also && a.also == b.value) || (b.also && b.also == a.value);
  if (same_count && (!a.unit || !b.unit || a.unit == b.unit ||
                     lexicon.relation(a.unit, b.unit) != Relation::none))
    return true;
  return a.unit && a.unit != b.unit && lexicon.set(a.unit) == lexicon.set(b.unit) &&
         equal(a.value * lexicon.value(a.unit), b.value * lexicon.value(b.unit));
}

}  // namespace sba::conflicts
