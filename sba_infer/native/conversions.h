// Between Python's objects and the core's, for the files that bind the core.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <chrono>
#include <exception>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "text/text.h"

namespace sba {

namespace nb = nanobind;

template <class T, class... Shape>
using Input = nb::ndarray<const T, nb::c_contig, nb::device::cpu, Shape...>;

template <class T, class... Shape>
std::span<const T> view(const Input<T, Shape...>& array) {
  return {array.data(), array.size()};
}

// A view of one array in a dict. Nothing is converted, so it lives as long as the dict does.
template <class T>
std::span<const T> table(const nb::dict& tables, const std::string& name) {
  Input<T> array;
  if (!tables.contains(name.c_str()) || !nb::try_cast(tables[name.c_str()], array, false) ||
      reinterpret_cast<uintptr_t>(array.data()) % alignof(T))
    throw std::invalid_argument("the table " + name + " is missing or has the wrong type");
  return view(array);
}

template <class T>
nb::ndarray<nb::numpy, T> to_numpy(std::vector<T>&& values, std::initializer_list<size_t> shape) {
  auto* kept = new std::vector<T>(std::move(values));
  nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return {kept->data(), shape, owner};
}

// Python ends a daemon thread that asks for the GIL during shutdown by unwinding its stack, which
// aborts the process from within nanobind's guard. Such a thread sleeps here until the exit
// instead.
template <class Work>
void without_gil(Work work) {
  PyThreadState* const state = PyEval_SaveThread();
  std::exception_ptr error;
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
  if (error) std::rethrow_exception(error);
}

inline Text text_of(nb::handle text) {
  const Py_ssize_t size = PyUnicode_GetLength(text.ptr());
  if (size < 0) throw nb::python_error();
  return {PyUnicode_DATA(text.ptr()), size_t(size), int(PyUnicode_KIND(text.ptr()))};
}

// A tuple, because no other thread can take a str out of it while the GIL is released.
inline std::vector<Text> texts_of(const nb::tuple& texts) {
  std::vector<Text> views;
  views.reserve(texts.size());
  for (nb::handle text : texts) views.push_back(text_of(text));
  return views;
}

void bind_conflicts(nb::module_& module);

}  // namespace sba
