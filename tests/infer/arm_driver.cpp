// Prints the CPU's fastest path and its vectors for the arrays in this folder, for test_paths.py.
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "encoder/dispatch.h"
#include "encoder/encoder.h"

template <class T = float>
std::span<const T> read(const char* name) {
  static std::vector<std::vector<T>> kept;
  std::vector<T>& values = kept.emplace_back(std::filesystem::file_size(name) / sizeof(T));
  std::ifstream(name, std::ios::binary)
      .read(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  return values;
}

int main(int, char** arguments) {
  const std::string path = sba::instruction_sets()[0];
  std::puts(path.c_str());
  const auto gates = read("lstm.bias"), input = read("lstm.input");
  const auto context = read("attention.context"), bias = read("dense.bias");
  const sba::Encoder encoder(
      {input.size() / gates.size(), gates.size() / 8, context.size(), bias.size(),
       read("embedding"), input, read("lstm.recurrent"), gates, read("attention.weight"),
       read("attention.bias"), context, read("dense.weight"), bias},
      sba::kernel_for(path, arguments[1]), 8192);
  const auto lengths = read<int32_t>("lengths");
  std::vector<float> vectors(lengths.size() * encoder.dimension());
  encoder.encode(read<int32_t>("ids"), lengths, 2, vectors.data(), nullptr);
  std::fwrite(vectors.data(), sizeof(float), vectors.size(), stdout);
}
