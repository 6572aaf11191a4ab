#include "lexicon.h"

#include <algorithm>
#include <bit>

#include "check.h"

namespace sba::conflicts {
namespace {

constexpr char32_t kFirstHan = 0x4E00;

}  // namespace

Lexicon::Lexicon(const Tables& t) : tables_(t) {
  using std::ranges::all_of;
  check(t.characters.size() == 0x10000 && t.sounds.size() % 2 == 0 &&
            std::has_single_bit(t.slots.size()) &&
            std::ranges::find(t.slots, 0u) != t.slots.end() && !t.starts.empty() &&
            std::ranges::is_sorted(t.starts) && t.starts.back() == t.related.size() &&
            !t.set_kinds.empty() &&
            all_of(t.sets, [&](uint8_t set) { return set < t.set_kinds.size(); }) &&
            all_of(t.set_kinds, [](uint8_t kind) { return kind < kKinds; }),
        "the lexicon's tables are inconsistent");
}

Character Lexicon::rare_character(char32_t c) {
  const bool skin_tone = c >= 0x1F3FB && c <= 0x1F3FF;
  if (skin_tone || (c >= 0xE0000 && c < 0xE1000)) return {c, 0, Shape::invisible, false};
  if (c >= 0x1F000 && c < 0x1FC00) return {c, 0, Shape::emoji, false};
  return {c, 0, c >= 0x20000 && c < 0x40000 ? Shape::han : Shape::letter, false};
}

Relation Lexicon::relation(uint32_t meaning, uint32_t other) const {
  if (meaning > other) std::swap(meaning, other);
  if (!meaning || meaning + 1 >= tables_.starts.size()) return Relation::none;
  const auto first = tables_.related.begin() + tables_.starts[meaning];
  const auto last = tables_.related.begin() + tables_.starts[meaning + 1];
  const auto found = std::lower_bound(first, last, other << 2);
  return found != last && *found >> 2 == other ? Relation(*found & 3) : Relation::none;
}

bool Lexicon::sound_alike(char32_t a, char32_t b) const {
  const size_t i = 2 * size_t(a - kFirstHan), j = 2 * size_t(b - kFirstHan);
  if (std::max(i, j) >= tables_.sounds.size()) return false;
  for (const uint16_t sound : tables_.sounds.subspan(i, 2))
    if (sound && (sound == tables_.sounds[j] || sound == tables_.sounds[j + 1])) return true;
  return false;
}

}  // namespace sba::conflicts
