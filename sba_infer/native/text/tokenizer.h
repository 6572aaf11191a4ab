// Text to words, and words to token ids. docs/tokenizer.md gives the rules.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "normalizer.h"
#include "segmenter.h"
#include "user_dictionary.h"
#include "word_table.h"

namespace sba {

using Strings = std::vector<std::u32string>;

// pkuseg's words for a raw chunk that holds no space, with the user's words kept whole.
void cut_raw(const Segmenter& segmenter, const UserDictionary& user_words, Chars chunk,
             std::vector<Chars>& words);

struct TokenIds {
  std::vector<int32_t> ids;  // of all texts, one after another
  std::vector<int32_t> lengths;
  std::vector<int32_t> truncated;  // the positions of the texts that were cut
};

class Tokenizer {
 public:
  // Id 0 is padding, the next `buckets` ids serve unknown characters, and `tokens` follow.
  // Rules 3 must give the ids of the tokenizer.json that sba_export writes.
  // `rules` is the version of the tokenizing rules that the model was trained with.
  Tokenizer(const Normalizer& normalizer, const Segmenter* segmenter, std::span<const Text> tokens,
            const Strings& stop_words, const Strings& user_words, int32_t buckets,
            size_t max_tokens, bool drop_unknown, int rules);

  TokenIds ids(std::span<const Text> texts, int threads) const;

  // These two stop at max_tokens as well.
  Strings words(Text text) const;
  Strings tokens(Text text) const;

  // The share of each text's letters and Chinese characters that the vocabulary can read, as
  // opposed to spell. 1 if it has none.
  std::vector<float> known_shares(std::span<const Text> texts, int threads) const;

  // A word's ids or, unless `whole`, those that it would get if it were not in the vocabulary.
  std::vector<int32_t> spell(Chars word, bool whole) const;

 private:
  template <class OnWord>
  void each_word(Text text, OnWord on_word) const;
  template <class OnToken>
  void each_token(Chars word, bool whole, OnToken on_token) const;
  float known_share(Text text) const;
  size_t word_end(Chars chars, size_t begin) const;
  size_t portable_word_end(Chars chars, size_t begin) const;
  size_t clitic_at(Chars chars, size_t at) const;
  size_t longest_chinese_word(Chars chars) const;
  struct Typo {
    int32_t id = 0;  // of the word that was meant
    size_t at = 0;   // the first of the two letters
  };
  Typo transposition(Chars word, std::u32string& meant) const;

  const Normalizer& normalizer_;
  const Segmenter* segmenter_;
  UserDictionary user_words_;
  WordTable stop_words_, starts_, continuations_;
  WordTable chinese_sizes_;  // for two Chinese characters, the longest token that they start
  int32_t buckets_;
  size_t max_tokens_;
  bool drop_unknown_;
  int rules_;
};

}  // namespace sba
