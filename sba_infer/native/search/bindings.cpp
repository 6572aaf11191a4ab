// The Python face of the search.
#include <nanobind/stl/string.h>

#include "conversions.h"
#include "encoder/dispatch.h"
#include "search/ranker.h"

namespace sba {
namespace {

using Vectors = Input<float, nb::ndim<2>>;

// Each query's hits, as (row, score).
nb::list search(Vectors queries, Vectors vectors, Input<int8_t> bytes, Input<int64_t> deleted,
                Input<int32_t> groups, size_t top_k, double min_score, int threads,
                const std::string& instruction_set) {
  check(queries.shape(1) == vectors.shape(1), "the shapes differ");
  const Kernel& kernel = kernel_for(instruction_set, "fp32");  // every precision has the same scan
  std::vector<std::vector<Hit>> found;
  without_gil([&] {
    found = nearest({view(queries), view(vectors), queries.shape(1), view(deleted), view(groups),
                     top_k, min_score, view(bytes)},
                    kernel, threads);
  });
  nb::list all;
  for (const std::vector<Hit>& some : found) {
    nb::list hits;
    for (const Hit& hit : some) hits.append(nb::make_tuple(hit.row, hit.score));
    all.append(hits);
  }
  return all;
}

void fill_bytes(Vectors vectors, nb::ndarray<int8_t, nb::c_contig, nb::device::cpu> bytes) {
  check(bytes.size() == vectors.size(), "the shapes differ");
  round_to_bytes(view(vectors), bytes.data());
}

void make_ranker(Ranker* self, const nb::tuple& texts, Vectors vectors, Input<int32_t> answers) {
  const std::vector<Text> views = texts_of(texts);
  without_gil([&] { new (self) Ranker(views, view(vectors), vectors.shape(1), view(answers)); });
}

// Each query's hits, as (row, score, relevance).
nb::list rank(const Ranker& self, const nb::tuple& texts, Vectors queries, Vectors vectors,
              Input<int8_t> bytes, Input<int64_t> deleted, size_t top_k, double min_score,
              bool every_phrasing, int threads, const std::string& instruction_set) {
  const Kernel& kernel = kernel_for(instruction_set, "fp32");
  const std::vector<Text> views = texts_of(texts);
  std::vector<std::vector<RankedHit>> found;
  without_gil([&] {
    found = self.rank({view(queries), view(vectors), queries.shape(1), view(deleted), {}, top_k,
                       min_score, view(bytes)},
                      views, every_phrasing, kernel, threads);
  });
  nb::list all;
  for (const std::vector<RankedHit>& some : found) {
    nb::list hits;
    for (const RankedHit& hit : some)
      hits.append(nb::make_tuple(hit.row, hit.score, hit.relevance));
    all.append(hits);
  }
  return all;
}

}  // namespace

void bind_search(nb::module_& module) {
  module.def("nearest", search);
  module.def("round_to_bytes", fill_bytes);
  nb::class_<Ranker>(module, "Ranker").def("__init__", make_ranker).def("rank", rank);
}

}  // namespace sba
