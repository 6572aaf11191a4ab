// The Python face of the core. sba_infer/_native.pyi gives its types.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <functional>

#include "conversions.h"
#include "encoder/dispatch.h"
#include "encoder/encoder.h"
#include "search/nearest.h"
#include "text/tokenizer.h"

namespace sba {
void bind_search(nb::module_& module);
}

using namespace sba;

namespace {

std::u32string copy_of(Text text) {
  std::u32string chars(text.size, 0);
  for (size_t i = 0; i < text.size; ++i) chars[i] = text[i];
  return chars;
}

Strings strings_of(const nb::tuple& texts) {
  Strings strings;
  for (Text text : texts_of(texts)) strings.push_back(copy_of(text));
  return strings;
}

template <class Words>
nb::list to_list(const Words& words) {
  auto list = nb::steal<nb::list>(PyList_New(words.size()));
  if (!list.is_valid()) throw nb::python_error();
  for (size_t i = 0; i < words.size(); ++i) {
    PyObject* word = PyUnicode_FromKindAndData(4, words[i].data(), words[i].size());
    if (!word) throw nb::python_error();
    PyList_SET_ITEM(list.ptr(), i, word);
  }
  return list;
}

void make_normalizer(Normalizer* self, const nb::dict& tables) {
  new (self) Normalizer(table<int32_t>(tables, "ranges"), table<int32_t>(tables, "folds"),
                        table<int32_t>(tables, "folded"), table<int32_t>(tables, "compositions"));
}

void make_segmenter(Segmenter* self, const nb::dict& tables) {
  const auto doubles = [&](const std::string& name) { return table<double>(tables, name); };
  const auto map = [&](const std::string& name) {
    return PackedMap(table<uint64_t>(tables, name + ".slots"));
  };
  const auto rows = [&](const std::string& name, size_t templates) {
    return WeightRows(table<int16_t>(tables, name + ".narrow"), doubles(name + ".wide"), templates);
  };
  const auto dictionary_size = table<uint32_t>(tables, "dictionary.size");
  check(dictionary_size.size() == 1, "the table dictionary.size must hold one number");
  new (self) Segmenter({table<uint16_t>(tables, "alphabet"), doubles("bias"), doubles("edges"),
                        doubles("chars"), table<uint8_t>(tables, "starts_word"), map("pairs"),
                        map("words"), map("word_pairs"), map("dictionary"), rows("pairs", 3),
                        rows("words", 2), rows("word_pairs", 2), dictionary_size[0]});
}

nb::list cut(const Segmenter& self, nb::str text, const UserDictionary& user_words) {
  const std::u32string chars = copy_of(text_of(text));
  std::vector<Chars> words;
  words.reserve(32);
  for (size_t begin = 0, end = 0; begin < chars.size(); begin = ++end) {
    while (end < chars.size() && !Py_UNICODE_ISSPACE(chars[end])) ++end;
    cut_raw(self, user_words, Chars(chars).substr(begin, end - begin), words);
  }
  return to_list(words);
}

void make_tokenizer(Tokenizer* self, const Normalizer& normalizer, const Segmenter* segmenter,
                    const nb::tuple& tokens, const nb::tuple& stop_words,
                    const nb::tuple& user_words, int32_t buckets, size_t max_tokens,
                    bool drop_unknown, int rules) {
  new (self) Tokenizer(normalizer, segmenter, texts_of(tokens), strings_of(stop_words),
                       strings_of(user_words), buckets, max_tokens, drop_unknown, rules);
}

nb::tuple token_ids(const Tokenizer& self, const nb::tuple& texts, int threads) {
  const std::vector<Text> views = texts_of(texts);
  TokenIds found;
  without_gil([&] { found = self.ids(views, threads); });
  const size_t tokens = found.ids.size();
  return nb::make_tuple(to_numpy(std::move(found.ids), {tokens}),
                        to_numpy(std::move(found.lengths), {views.size()}), found.truncated);
}

auto known_shares(const Tokenizer& self, const nb::tuple& texts, int threads) {
  const std::vector<Text> views = texts_of(texts);
  std::vector<float> shares;
  without_gil([&] { shares = self.known_shares(views, threads); });
  return to_numpy(std::move(shares), {views.size()});
}

void make_encoder(Encoder* self, const nb::dict& weights, const std::string& instruction_set,
                  const std::string& precision, size_t table_bytes) {
  const auto floats = [&](const char* name) { return table<float>(weights, name); };
  const auto gates = floats("lstm.bias"), input = floats("lstm.input");
  const auto context = floats("attention.context"), bias = floats("dense.bias");
  const auto optional = [&](const char* name) {
    return weights.contains(name) ? floats(name) : std::span<const float>();
  };
  check(!gates.empty(), "the LSTM has no units");
  new (self) Encoder(
      {input.size() / gates.size(), gates.size() / 8, context.size(), bias.size(),
       floats("embedding"), input, floats("lstm.recurrent"), gates, optional("attention.weight"),
       optional("attention.bias"), context, floats("dense.weight"), bias},
      kernel_for(instruction_set, precision), table_bytes);
}

nb::tuple encode(const Encoder& self, Input<int32_t> ids, Input<int32_t> lengths, int threads,
                 bool with_attention) {
  std::vector<float> vectors, attention;
  without_gil([&] {
    vectors.resize(lengths.size() * self.dimension());
    attention.resize(with_attention ? ids.size() : 0);
    self.encode(view(ids), view(lengths), threads, vectors.data(),
                with_attention ? attention.data() : nullptr);
  });
  nb::object weights = nb::none();
  if (with_attention) weights = to_numpy(std::move(attention), {ids.size()}).cast();
  return nb::make_tuple(to_numpy(std::move(vectors), {lengths.size(), self.dimension()}), weights);
}

struct Encoded {
  std::vector<float> vectors;
  TokenIds tokens;
};

Encoded tokenize_and_encode(const Encoder& encoder, const Tokenizer& tokenizer, int threads,
                            std::span<const Text> texts) {
  Encoded found;
  without_gil([&] {
    found.tokens = tokenizer.ids(texts, threads);
    found.vectors.resize(texts.size() * encoder.dimension());
    encoder.encode(found.tokens.ids, found.tokens.lengths, threads, found.vectors.data(), nullptr);
  });
  return found;
}

nb::tuple encode_texts(const Encoder& self, const Tokenizer& tokenizer, int threads,
                       const nb::tuple& texts) {
  auto [vectors, tokens] = tokenize_and_encode(self, tokenizer, threads, texts_of(texts));
  return nb::make_tuple(to_numpy(std::move(vectors), {texts.size(), self.dimension()}),
                        to_numpy(std::move(tokens.lengths), {texts.size()}), tokens.truncated);
}

// An array costs as much as a token or two, so one text and one pair make as few as they can.
nb::tuple encode_text(const Encoder& self, const Tokenizer& tokenizer, nb::handle text) {
  const Text texts[] = {text_of(text)};
  auto [vector, tokens] = tokenize_and_encode(self, tokenizer, 1, texts);
  return nb::make_tuple(to_numpy(std::move(vector), {self.dimension()}), !tokens.truncated.empty());
}

nb::tuple score_pair(const Encoder& self, const Tokenizer& tokenizer, int threads, nb::handle a,
                     nb::handle b) {
  const Text texts[] = {text_of(a), text_of(b)};
  const auto [vectors, tokens] = tokenize_and_encode(self, tokenizer, threads, texts);
  const size_t size = self.dimension();
  const float *const u = vectors.data(), *const v = u + size;
  const auto any = [&](const float* x) { return std::any_of(x, x + size, std::identity()); };
  return nb::make_tuple(pearson(u, v, size), any(u) && any(v), !tokens.truncated.empty());
}

// A side with one row is compared with every row of the other.
auto pair_scores(Input<float, nb::ndim<2>> u, Input<float, nb::ndim<2>> v) {
  const size_t rows = u.shape(0) == 1 ? v.shape(0) : u.shape(0), size = u.shape(1);
  check(v.shape(1) == size && (v.shape(0) == rows || v.shape(0) == 1), "the shapes differ");
  std::vector<float> scores(rows);
  for (size_t row = 0; row < rows; ++row)
    scores[row] =
        pearson(u.data() + row % u.shape(0) * size, v.data() + row % v.shape(0) * size, size);
  return to_numpy(std::move(scores), {rows});
}

}  // namespace

NB_MODULE(_native, m) {
  nb::set_leak_warnings(false);  // a service's daemon thread may well hold a model at exit

  nb::class_<Normalizer>(m, "Normalizer").def("__init__", make_normalizer);

  nb::class_<UserDictionary>(m, "UserDictionary")
      .def(
          "__init__",
          [](UserDictionary* self, const Normalizer& normalizer, const nb::tuple& words) {
            new (self) UserDictionary(normalizer, strings_of(words));
          },
          nb::keep_alive<1, 2>());

  nb::class_<Segmenter>(m, "Segmenter")
      .def("__init__", make_segmenter, nb::keep_alive<1, 2>())
      .def("cut", cut);

  nb::class_<Tokenizer>(m, "Tokenizer")
      .def("__init__", make_tokenizer, nb::arg("normalizer"), nb::arg("segmenter").none(),
           nb::arg("tokens"), nb::arg("stop_words"), nb::arg("user_words"), nb::arg("buckets"),
           nb::arg("max_tokens"), nb::arg("drop_unknown"), nb::arg("rules"), nb::keep_alive<1, 2>(),
           nb::keep_alive<1, 3>())
      .def("ids", token_ids)
      .def("known_shares", known_shares)
      .def("words", [](const Tokenizer& t, nb::str s) { return to_list(t.words(text_of(s))); })
      .def("tokens", [](const Tokenizer& t, nb::str s) { return to_list(t.tokens(text_of(s))); })
      .def("spell", [](const Tokenizer& t, nb::str s, bool whole) {
        return t.spell(copy_of(text_of(s)), whole);
      });

  nb::class_<Encoder>(m, "Encoder")
      .def("__init__", make_encoder, nb::keep_alive<1, 2>())
      .def("encode", encode)
      .def("encode_texts", encode_texts)
      .def("encode_text", encode_text)
      .def("score_pair", score_pair);

  m.def("instruction_sets", instruction_sets);
  m.def("pearson", pair_scores);
  bind_conflicts(m);
  bind_search(m);
}
