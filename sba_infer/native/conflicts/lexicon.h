// What the conflict check knows of characters and words. sba_train/lexicon computes the tables,
// and the numbers of these enums are stored in them.
#pragma once

#include <cstdint>
#include <span>

namespace sba::conflicts {

enum class Kind : uint8_t { number, date, code, name, negation, opposite, swap, word, template_ };
constexpr int kKinds = 9;

enum class Shape : uint8_t { space, han, letter, digit, punctuation, emoji, invisible };

struct Character {
  char32_t folded;  // in lower case, simplified, and without its accent
  char32_t accent;  // 0 if it has none
  Shape shape;
  bool capital;
  bool surname = false;  // a common one, in Chinese
};

enum class Role : uint8_t {
  absent,  // or only the start of a phrase
  ignored,
  function,
  pronoun,
  symmetric,
  passive,
  negation,
  minus,
  numeral,
  multiplier,
  month,
  unit,
  light,
  vague,  // light, except in the strict form
  // The roles from here on carry a text's content.
  common,
  name,
  unknown,
  code,
  emoji,
  number,
};

enum class Part : uint8_t { other, noun, verb, modifier };  // of speech
enum class Relation : uint8_t { none, near, synonym, opposite };

// A spelling may have an entry for each of these.
enum class Reading : uint8_t { plain, capitalised, unit };

struct Entry {
  uint32_t bits = 0;

  // A word's forms share its meaning, and so do the words that always mean the same.
  uint32_t meaning() const { return bits & 0x3FFFF; }
  Role role() const { return Role(bits >> 18 & 31); }
  Part part() const { return Part(bits >> 23 & 3); }
  bool continues() const { return bits >> 25 & 1; }    // a longer entry starts with this one
  bool denies() const { return bits >> 26 & 1; }       // as "fail" does
  bool precedes() const { return bits >> 27 & 1; }     // a unit that may stand before its number
  bool capitalised() const { return bits >> 28 & 1; }  // it has that reading too
  bool rare() const { return bits >> 29 & 1; }         // so rare that it is more often a typo
};

constexpr uint64_t mix(uint64_t hash, uint64_t next) {
  hash = (hash + next) * 0x9E3779B97F4A7C15ull;
  return hash ^ hash >> 32;
}

class Lexicon {
 public:
  struct Tables {
    std::span<const uint32_t> characters;  // one for each code point below 0x10000
    std::span<const uint16_t> sounds;      // two for each common Chinese character
    std::span<const uint64_t> slots;       // a hash table: half of a spelling's hash, and its entry
    std::span<const uint32_t> starts;      // of each meaning's part of `related`
    std::span<const uint32_t> related;     // sorted: a greater meaning, times 4, plus the relation
    std::span<const uint8_t> sets;         // for the first meanings, their closed set or 0
    std::span<const double> values;        // and a numeral's value or a unit's size
    std::span<const uint8_t> set_kinds;
  };

  explicit Lexicon(const Tables& tables);

  Character character(char32_t c) const {
    if (c >= 0x10000) return rare_character(c);
    const uint32_t bits = tables_.characters[c], accent = bits >> 16 & 0x7F;
    return {bits & 0xFFFF, accent ? 0x2FF + accent : 0, Shape(bits >> 24 & 7), bool(bits >> 27 & 1),
            bool(bits >> 28)};
  }

  Entry find(uint64_t spelling, Reading reading) const {
    const uint64_t hash = mix(spelling, uint64_t(reading)), mask = tables_.slots.size() - 1;
    for (uint64_t at = hash & mask;; at = (at + 1) & mask) {
      const uint64_t slot = tables_.slots[at];
      if (!slot || slot >> 32 == hash >> 32) return {uint32_t(slot)};
    }
  }

  Relation relation(uint32_t meaning, uint32_t other) const;
  bool sound_alike(char32_t a, char32_t b) const;

  uint8_t set(uint32_t meaning) const {
    return meaning < tables_.sets.size() ? tables_.sets[meaning] : 0;
  }
  double value(uint32_t meaning) const {
    return meaning < tables_.values.size() ? tables_.values[meaning] : 0;
  }
  Kind set_kind(uint32_t meaning) const { return Kind(tables_.set_kinds[set(meaning)]); }

 private:
  static Character rare_character(char32_t c);

  Tables tables_;
};

}  // namespace sba::conflicts
