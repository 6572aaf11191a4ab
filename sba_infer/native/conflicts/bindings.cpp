// The Python face of the conflict check.
#include "conversions.h"
#include "pool.h"
#include "rules.h"

namespace sba {
namespace {

using namespace conflicts;

constexpr size_t kTextsATask = 256;

template <class Work>
void for_each(size_t count, int threads, Work work) {
  without_gil([&] {
    parallel_for((count + kTextsATask - 1) / kTextsATask, threads, [&](size_t task) {
      for (size_t i = task * kTextsATask; i < std::min(count, (task + 1) * kTextsATask); ++i)
        work(i);
    });
  });
}

void make_lexicon(Lexicon* self, const nb::dict& t) {
  new (self) Lexicon({table<uint32_t>(t, "characters"), table<uint16_t>(t, "sounds"),
                      table<uint64_t>(t, "slots"), table<uint32_t>(t, "starts"),
                      table<uint32_t>(t, "related"), table<uint8_t>(t, "sets"),
                      table<double>(t, "values"), table<uint8_t>(t, "set_kinds")});
}

nb::object words_at(nb::handle text, Span span) {
  PyObject* words = PyUnicode_Substring(text.ptr(), span.begin, span.end);
  if (!words) throw nb::python_error();
  return nb::steal(words);
}

// Checks the pairs for which `near` is true, and gives (row, kind, a, b) for those that conflict.
// A side with one text is paired with each of the other's.
nb::list find(const Lexicon& self, const nb::tuple& a, const nb::tuple& b, Input<bool> near,
              uint32_t kinds, bool strict, int threads) {
  const std::vector<Text> left = texts_of(a), right = texts_of(b);
  const size_t pairs = near.size();
  check((left.size() == pairs || left.size() == 1) && (right.size() == pairs || right.size() == 1),
        "the texts are not as many as the scores");
  std::vector<std::optional<Conflict>> found(pairs);
  for_each(pairs, threads, [&](size_t i) {
    if (near.data()[i])
      found[i] = find_conflict(self, left[i % left.size()], right[i % right.size()], kinds, strict);
  });
  nb::list conflicts;
  for (size_t i = 0; i < pairs; ++i)
    if (found[i])
      conflicts.append(nb::make_tuple(i, int(found[i]->kind),
                                      words_at(a[i % left.size()], found[i]->a),
                                      words_at(b[i % right.size()], found[i]->b)));
  return conflicts;
}

auto keys(const Lexicon& self, const nb::tuple& texts, int threads) {
  const std::vector<Text> views = texts_of(texts);
  std::vector<uint64_t> found(views.size());
  for_each(views.size(), threads, [&](size_t i) { found[i] = numbers_key(self, views[i]); });
  return to_numpy(std::move(found), {views.size()});
}

}  // namespace

void bind_conflicts(nb::module_& module) {
  nb::class_<Lexicon>(module, "Lexicon")
      .def("__init__", make_lexicon, nb::keep_alive<1, 2>())
      .def("find", find)
      .def("keys", keys);
}

}  // namespace sba
