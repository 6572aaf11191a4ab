#include "normalizer.h"

#include <algorithm>

namespace sba {
namespace {

constexpr uint32_t kLongestFold = 64;  // Unicode's longest is 18
constexpr const char* kDamaged = "the normalisation tables are inconsistent";

char32_t code_point(int32_t value) {
  check(static_cast<char32_t>(value) < kCodePoints, kDamaged);
  return static_cast<char32_t>(value);
}

uint64_t pair_key(char32_t first, char32_t second) { return uint64_t{first} << 32 | second; }

}  // namespace

Normalizer::Normalizer(std::span<const int32_t> ranges, std::span<const int32_t> folds,
                       std::span<const int32_t> folded, std::span<const int32_t> compositions) {
  check(ranges.size() % 3 == 0 && folds.size() % 2 == 0 && compositions.size() % 3 == 0 &&
            folds.size() / 2 < (1 << 20),
        kDamaged);

  traits_.reserve(kCodePoints);
  for (size_t i = 0; i < ranges.size(); i += 3) {
    const uint32_t last = code_point(ranges[i]), kind = ranges[i + 1], combining = ranges[i + 2];
    check(last >= traits_.size() && kind <= uint32_t(Kind::sign) && combining < 256, kDamaged);
    traits_.resize(last + 1, Traits{kind, combining != 0, combining, 0});
  }
  check(traits_.size() == kCodePoints, kDamaged);

  for (int32_t c : folded) folded_ += code_point(c);
  fold_ends_.push_back(0);
  for (size_t i = 0; i < folds.size(); i += 2) {
    const uint32_t end = folds[i + 1];
    check(end >= fold_ends_.back() && end - fold_ends_.back() <= kLongestFold &&
              end <= folded_.size(),
          kDamaged);
    traits_[code_point(folds[i])].fold = fold_ends_.size();
    fold_ends_.push_back(end);
  }

  compositions_.reserve(compositions.size() / 3);
  for (size_t i = 0; i < compositions.size(); i += 3) {
    const char32_t first = code_point(compositions[i]), second = code_point(compositions[i + 1]);
    compositions_[pair_key(first, second)] = code_point(compositions[i + 2]);
    traits_[second].attaches = 1;
  }
}

size_t Normalizer::next_chunk(Text text, size_t at, std::u32string& chunk) const {
  chunk.clear();
  bool attaches = false;
  while (at < text.size && chunk.size() < kLongestChunk) {
    const char32_t c = text[at++];
    const Traits traits = traits_[c];
    if (kind(c) == Kind::space) {
      if (!chunk.empty()) break;
    } else if (!traits.fold) {
      chunk += c;
      attaches |= traits.attaches;
    } else {
      for (uint32_t i = fold_ends_[traits.fold - 1]; i < fold_ends_[traits.fold]; ++i) {
        chunk += folded_[i];
        attaches |= traits_[folded_[i]].attaches;
      }
    }
  }
  if (attaches) compose(chunk);
  return at;
}

size_t Normalizer::fold(Text text, size_t at, size_t most, std::u32string& folded) const {
  constexpr size_t kRoom = kLongestFold + 1;  // for one character's fold, and a space before it
  folded.resize(std::min(text.size - at, most) + kRoom);
  char32_t* out = folded.data();
  size_t size = 0;
  bool spaced = false;
  const auto add = [&](char32_t c, Kind its) {
    if (its == Kind::space) {
      spaced = size > 0;
      return;
    }
    if (spaced && !(its == Kind::han && kind(out[size - 1]) == Kind::han)) out[size++] = U' ';
    spaced = false;
    out[size++] = c;
  };
  while (at < text.size && size < most) {
    if (size + kRoom > folded.size()) {
      folded.resize(2 * folded.size());
      out = folded.data();
    }
    const char32_t c = text[at++];
    const uint32_t entry = traits_[c].fold;
    if (!entry || kind(c) == Kind::space)
      add(c, kind(c));
    else
      for (uint32_t i = fold_ends_[entry - 1]; i < fold_ends_[entry]; ++i)
        add(folded_[i], kind(folded_[i]));
  }
  folded.resize(size);
  return at;
}

void Normalizer::compose(std::u32string& chunk) const {
  const auto rank = [this](char32_t c) -> int { return traits_[c].combining_class; };
  for (auto run = chunk.begin(); run != chunk.end();) {
    const auto end = std::find_if_not(run + 1, chunk.end(), rank);
    if (end - run > 1)
      std::stable_sort(run, end, [&](char32_t a, char32_t b) { return rank(a) < rank(b); });
    run = end;
  }

  size_t kept = 0, base = Chars::npos;
  for (const char32_t c : chunk) {
    const bool reaches_base =
        base != Chars::npos && (base + 1 == kept || rank(chunk[kept - 1]) < rank(c));
    if (reaches_base && traits_[c].attaches) {
      if (auto both = compositions_.find(pair_key(chunk[base], c)); both != compositions_.end()) {
        chunk[base] = both->second;
        continue;
      }
    }
    if (!rank(c)) base = kept;
    chunk[kept++] = c;
  }
  chunk.resize(kept);
}

}  // namespace sba
