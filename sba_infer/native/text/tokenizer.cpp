#include "tokenizer.h"

#include "pool.h"

namespace sba {
namespace {

constexpr Chars kContinues = U"##";
constexpr size_t kTextsPerTask = 32;
constexpr size_t kShortestTypo = 4;   // shorter words are as often abbreviations
constexpr size_t kChineseWeight = 3;  // a Chinese character says about as much as three letters
constexpr size_t kLongestRun = 64;    // under rules 3, since WordPiece's time is quadratic in it
constexpr int32_t kBytes = 256;
constexpr Chars kClitics[] = {U"n't", U"'s", U"'re", U"'ve", U"'ll", U"'d", U"'m"};

template <class OnWord>
void segment(const Segmenter& segmenter, Chars chars, OnWord on_word) {
  thread_local std::vector<uint32_t> bounds;
  segmenter.cut(chars, bounds);
  for (size_t i = 0; i + 1 < bounds.size(); ++i)
    on_word(chars.substr(bounds[i], bounds[i + 1] - bounds[i]));
}

// The length of the English clitic that ends a word. Cut off, it gives every "n't" one token, and
// makes "it's" the same as the "it 's" of text that has been tokenized before.
size_t clitic_size(Chars word) {
  if (word.find(U'\'') == Chars::npos) return 0;
  for (Chars clitic : kClitics)
    if (word.ends_with(clitic)) return clitic.size();
  return 0;
}

// An entry with a space becomes empty, since words never hold one.
Strings normalize(const Normalizer& normalizer, Strings words, int rules) {
  std::u32string chunk;
  for (std::u32string& word : words) {
    const Text text{word.data(), word.size(), 4};
    if (normalizer.next_chunk(text, 0, chunk) != word.size())
      chunk.clear();
    else if (rules >= 3)
      normalizer.fold(text, 0, SIZE_MAX, chunk);
    word = chunk;
  }
  return words;
}

// Spells a character as its UTF-8 bytes, until on_token returns false. A byte that starts a word
// has an id of its own. The first byte is shown as the character, and the others as <0x9F>.
template <class OnToken>
bool each_byte(Chars character, bool starts_word, bool continues, OnToken on_token) {
  const char32_t c = character[0];
  int left = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
  const int32_t first = left ? (0xFF80 >> left & 0xFF) | c >> 6 * left : c;
  if (!on_token(1 + first + kBytes * starts_word, character, continues)) return false;
  while (left--) {
    constexpr Chars kHex = U"0123456789ABCDEF";
    const int32_t byte = 0x80 | (c >> 6 * left & 0x3F);
    const char32_t name[] = {U'<', U'0', U'x', kHex[byte >> 4], kHex[byte & 15], U'>'};
    if (!on_token(1 + byte, Chars(name, std::size(name)), false)) return false;
  }
  return true;
}

}  // namespace

void cut_raw(const Segmenter& segmenter, const UserDictionary& user_words, Chars chunk,
             std::vector<Chars>& words) {
  const auto keep = [&](Chars word) { words.push_back(word); };
  user_words.split(chunk, keep, [&](Chars rest) { segment(segmenter, rest, keep); });
}

Tokenizer::Tokenizer(const Normalizer& normalizer, const Segmenter* segmenter,
                     std::span<const Text> tokens, const Strings& stop_words,
                     const Strings& user_words, int32_t buckets, size_t max_tokens,
                     bool drop_unknown, int rules)
    : normalizer_(normalizer),
      segmenter_(segmenter),
      user_words_(normalizer, normalize(normalizer, user_words, rules)),
      buckets_(buckets),
      max_tokens_(max_tokens),
      drop_unknown_(drop_unknown),
      rules_(rules) {
  check(buckets > 0 && buckets + tokens.size() < INT32_MAX && max_tokens > 0 &&
            (rules == 1 || rules == 2 || (rules == 3 && buckets >= 2 * kBytes)),
        "the tokenizer's settings are out of range");
  for (Chars word : normalize(normalizer, stop_words, rules)) stop_words_.set(word, 1);

  int32_t id = buckets;
  std::u32string token;
  for (Text text : tokens) {
    token.clear();
    for (size_t i = 0; i < text.size; ++i) token += text[i];
    if (token.size() > kContinues.size() && token.starts_with(kContinues))
      continuations_.set(Chars(token).substr(kContinues.size()), ++id);
    else
      starts_.set(token, ++id);
    const auto chinese = [&](char32_t c) { return normalizer.kind(c) == Kind::han; };
    if (rules >= 2 && token.size() > 1 && std::all_of(token.begin(), token.end(), chinese)) {
      const Chars start = Chars(token).substr(0, 2);
      chinese_sizes_.set(start, std::max<int32_t>(chinese_sizes_.find(start), token.size()));
    }
  }
}

// The size of the longest token that starts `chars` and is all Chinese, or else 1.
size_t Tokenizer::longest_chinese_word(Chars chars) const {
  const size_t room = std::min<size_t>(chars.size(), chinese_sizes_.find(chars.substr(0, 2)));
  if (room == 2 && chars.size() > 2) return 2;  // the pair itself is the longest
  size_t size = 1;
  while (size < room && normalizer_.kind(chars[size]) == Kind::han) ++size;
  while (size > 1 && !starts_.find(chars.substr(0, size))) --size;
  return size;
}

// The most used token that differs from an unknown word by two neighbouring letters' order.
Tokenizer::Typo Tokenizer::transposition(Chars word, std::u32string& meant) const {
  Typo best;
  if (rules_ != 2 || word.size() < kShortestTypo || word.size() > starts_.longest() ||
      normalizer_.kind(word[0]) != Kind::letter)
    return best;
  meant = word;
  for (size_t at = 0; at + 1 < word.size(); ++at) {
    std::swap(meant[at], meant[at + 1]);
    if (const int32_t id = starts_.find(meant); id && (!best.id || id < best.id)) best = {id, at};
    std::swap(meant[at], meant[at + 1]);
  }
  std::swap(meant[best.at], meant[best.at + 1]);
  return best;
}

// Where the run of Chinese, the word, the number or the sign at `begin` ends.
size_t Tokenizer::word_end(Chars chars, size_t begin) const {
  const Kind kind = normalizer_.kind(chars[begin]);
  const auto is = [&](Kind wanted, size_t i) {
    return i < chars.size() && normalizer_.kind(chars[i]) == wanted;
  };
  size_t end = begin + 1;
  if (chars[begin] == U'\'') {
    while (is(Kind::letter, end)) ++end;
    return clitic_size(chars.substr(begin, end - begin)) == end - begin ? end : begin + 1;
  }
  if (kind == Kind::sign) return end;
  if (kind == Kind::han && !segmenter_) return begin + longest_chinese_word(chars.substr(begin));
  while (is(kind, end) || (kind == Kind::letter && is(kind, end + 1) && chars[end] == U'\'')) ++end;
  return end;
}

// The size of the clitic that starts at `at`, if no letter follows it, or else 0.
size_t Tokenizer::clitic_at(Chars chars, size_t at) const {
  const Chars rest = chars.substr(at);
  if (rest.size() < 2 || (rest[0] != U'\'' && rest[1] != U'\'')) return 0;
  for (Chars clitic : kClitics)
    if (const size_t size = clitic.size();
        rest.starts_with(clitic) &&
        (size == rest.size() || normalizer_.kind(rest[size]) != Kind::letter))
      return size;
  return 0;
}

// Where the run at `begin` ends under rules 3, which a regular expression can state.
size_t Tokenizer::portable_word_end(Chars chars, size_t begin) const {
  const Kind kind = normalizer_.kind(chars[begin]);
  if (kind == Kind::space) return begin + 1;
  if (kind == Kind::sign) return begin + std::max<size_t>(clitic_at(chars, begin), 1);
  const auto same = [&](size_t i) { return normalizer_.kind(chars[i]) == kind; };
  const size_t size = chars.size();
  const size_t limit = kind == Kind::han && segmenter_ ? size : std::min(size, begin + kLongestRun);
  for (size_t end = begin + 1;; ++end) {
    while (end < limit && same(end)) ++end;
    if (end == size || chars[end] != U'\'' || kind != Kind::letter) return end;
    if (const size_t clitic = clitic_at(chars, end - 1))  // n't
      return end - 1 == begin ? begin + clitic : end - 1;
    if (end == limit || end + 1 == size || !same(end + 1) || clitic_at(chars, end)) return end;
  }
}

// Reading stops soon after on_word returns false.
template <class OnWord>
void Tokenizer::each_word(Text text, OnWord on_word) const {
  bool wanted = true;
  const auto kept = [&](Chars word) { return stop_words_.empty() || !stop_words_.find(word); };
  const auto emit = [&](Chars word) {
    if (wanted && !word.empty() && kept(word)) wanted = on_word(word);
  };
  const auto cut_by_rule = [&](Chars chars) {
    for (size_t begin = 0, end; begin < chars.size() && wanted; begin = end) {
      end = word_end(chars, begin);
      const Chars run = chars.substr(begin, end - begin);
      const Kind kind = normalizer_.kind(run[0]);
      if (kind == Kind::han && segmenter_) {
        segment(*segmenter_, run, emit);
      } else if (kind != Kind::space && kept(run)) {
        const size_t stem = run.size() - clitic_size(run);
        emit(run.substr(0, stem));
        emit(run.substr(stem));
      }
    }
  };
  const auto cut_portably = [&](Chars chars) {
    for (size_t begin = 0, end; begin < chars.size() && wanted; begin = end) {
      end = portable_word_end(chars, begin);
      Chars run = chars.substr(begin, end - begin);
      const Kind kind = normalizer_.kind(run[0]);
      if (kind == Kind::han && segmenter_) {
        segment(*segmenter_, run, emit);
      } else if (kind == Kind::han) {
        for (size_t size; !run.empty(); run.remove_prefix(size))
          emit(run.substr(0, size = longest_chinese_word(run)));
      } else if (kind != Kind::space) {
        // A stop word such as "isn't" takes its clitic with it.
        const size_t clitic = stop_words_.empty() ? 0 : clitic_at(chars, end);
        if (clitic && !kept(chars.substr(begin, run.size() + clitic)))
          end += clitic;
        else
          emit(run);
      }
    }
  };
  const auto chinese = [&](char32_t c) { return normalizer_.kind(c) == Kind::han; };
  thread_local std::u32string chunk, following;
  for (size_t at = 0; at < text.size && wanted;) {
    if (rules_ >= 3) {
      // This many characters hold more than max_tokens whole words, so the cut changes no token.
      at = normalizer_.fold(text, at, (max_tokens_ + 3) * (kLongestRun + 1), chunk);
      user_words_.split(chunk, emit, cut_portably);
      continue;
    }
    at = normalizer_.next_chunk(text, at, chunk);
    // OCR and PDFs put spaces and line breaks inside Chinese words.
    while (rules_ >= 2 && at < text.size && chunk.size() < Normalizer::kLongestChunk &&
           !chunk.empty() && chinese(chunk.back())) {
      const size_t after = normalizer_.next_chunk(text, at, following);
      if (following.empty() || !chinese(following[0])) break;
      chunk += following;
      at = after;
    }
    user_words_.split(chunk, emit, cut_by_rule);
  }
}

// Spells a word with the longest known pieces, from the left, until on_token(id, piece, continues)
// returns false. Chinese pieces are words in their own right; others have rows of their own inside
// a word, which keeps "15" apart from "1 5".
template <class OnToken>
void Tokenizer::each_token(Chars word, bool whole, OnToken on_token) const {
  if (const int32_t id = whole ? starts_.find(word) : 0) {
    on_token(id, word, false);
    return;
  }
  if (whole && drop_unknown_) return;
  thread_local std::u32string meant;
  if (const Typo typo = whole ? transposition(word, meant) : Typo(); typo.id) {
    // The bucket that follows keeps it apart from the word, and from the word's other typos.
    if (on_token(typo.id, meant, false))
      on_token(1 + typo.at % buckets_, word.substr(typo.at, 2), true);
    return;
  }
  for (size_t at = 0, size; at < word.size(); at += size) {
    const Kind kind = normalizer_.kind(word[at]);
    const bool continues = at > 0 && kind != Kind::han;
    const WordTable& table = continues ? continuations_ : starts_;
    const size_t room = std::min({word.size() - at, word.size() - 1, table.longest()});
    size = kind == Kind::digit && rules_ < 3 ? 1 : std::max<size_t>(room, 1);
    int32_t id;
    while (!(id = table.find(word.substr(at, size))) && size > 1) --size;
    if (!id && rules_ >= 3) {
      if (!each_byte(word.substr(at, 1), at == 0 && kind != Kind::han, continues, on_token)) return;
      continue;
    }
    // Neighbouring code points, which tend to be used together, never share a bucket.
    if (!on_token(id ? id : 1 + word[at] % buckets_, word.substr(at, size), continues)) return;
  }
}

TokenIds Tokenizer::ids(std::span<const Text> texts, int threads) const {
  std::vector<TokenIds> parts((texts.size() + kTextsPerTask - 1) / kTextsPerTask);
  parallel_for(parts.size(), threads, [&](size_t task) {
    const size_t first = task * kTextsPerTask, last = std::min(first + kTextsPerTask, texts.size());
    TokenIds part;
    part.ids.reserve(32 * (last - first));
    part.lengths.reserve(last - first);
    for (size_t i = first; i < last; ++i) {
      const size_t begin = part.ids.size(), limit = begin + max_tokens_;
      each_word(texts[i], [&](Chars word) {
        each_token(word, true, [&](int32_t id, Chars, bool) {
          part.ids.push_back(id);
          return part.ids.size() <= limit;
        });
        return part.ids.size() <= limit;
      });
      if (part.ids.size() > limit) {
        part.ids.resize(limit);
        part.truncated.push_back(i);
      }
      part.lengths.push_back(part.ids.size() - begin);
    }
    parts[task] = std::move(part);
  });

  if (parts.size() == 1) return std::move(parts[0]);
  TokenIds all;
  for (const TokenIds& part : parts)
    for (auto field : {&TokenIds::ids, &TokenIds::lengths, &TokenIds::truncated})
      (all.*field).insert((all.*field).end(), (part.*field).begin(), (part.*field).end());
  return all;
}

Strings Tokenizer::words(Text text) const {
  Strings words;
  each_word(text, [&](Chars word) {
    words.emplace_back(word);
    return words.size() < max_tokens_;
  });
  return words;
}

Strings Tokenizer::tokens(Text text) const {
  Strings tokens;
  each_word(text, [&](Chars word) {
    each_token(word, true, [&](int32_t, Chars piece, bool continues) {
      tokens.emplace_back(continues ? kContinues : Chars()).append(piece);
      if (rules_ >= 3) normalizer_.compose(tokens.back());
      return tokens.size() < max_tokens_;
    });
    return tokens.size() < max_tokens_;
  });
  return tokens;
}

float Tokenizer::known_share(Text text) const {
  size_t known = 0, all = 0, words = 0;
  std::u32string meant;
  each_word(text, [&](Chars word) {
    const Kind kind = normalizer_.kind(word[0]);
    if (kind == Kind::letter) {
      all += word.size();
      if (starts_.find(word) || transposition(word, meant).id) known += word.size();
    } else if (kind == Kind::han) {
      all += kChineseWeight * word.size();
      each_token(word, true, [&](int32_t id, Chars piece, bool) {
        if (id > buckets_) known += kChineseWeight * piece.size();
        return true;
      });
    }
    return ++words < max_tokens_;
  });
  return all ? float(known) / all : 1;
}

std::vector<float> Tokenizer::known_shares(std::span<const Text> texts, int threads) const {
  std::vector<float> shares(texts.size());
  parallel_for((texts.size() + kTextsPerTask - 1) / kTextsPerTask, threads, [&](size_t task) {
    const size_t first = task * kTextsPerTask, last = std::min(first + kTextsPerTask, texts.size());
    for (size_t i = first; i < last; ++i) shares[i] = known_share(texts[i]);
  });
  return shares;
}

std::vector<int32_t> Tokenizer::spell(Chars word, bool whole) const {
  std::vector<int32_t> ids;
  each_token(word, whole, [&](int32_t id, Chars, bool) {
    ids.push_back(id);
    return true;
  });
  return ids;
}

}  // namespace sba
