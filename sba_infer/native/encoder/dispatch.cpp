#include "dispatch.h"

#include <chrono>

#include "check.h"

namespace sba {
namespace {

std::vector<std::pair<std::string, const Kernels*>> available() {
  std::vector<std::pair<std::string, const Kernels*>> found;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw")) {
      if (__builtin_cpu_supports("avx512vnni"))
        found.emplace_back("avx512vnni", &avx512vnni_kernels);
      found.emplace_back("avx512", &avx512_kernels);
    }
    found.emplace_back("avx2", &avx2_kernels);
  }
#endif
  found.emplace_back("generic", &generic_kernels);
  return found;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& [name, kernels] : available()) names.push_back(name);
  return names;
}

const Kernel& kernel_for(const std::string& instruction_set, const std::string& precision) {
  check(precision == "fp32" || precision == "int16", "no kernel has that precision");
  for (const auto& [name, kernels] : available())
    if (name == instruction_set) return precision == "fp32" ? kernels->fp32 : kernels->int16;
  throw std::invalid_argument("this CPU does not run " + instruction_set);
}

double peak(const std::string& instruction_set, const std::string& precision) {
  const Kernel& kernel = kernel_for(instruction_set, precision);
  const auto start = std::chrono::steady_clock::now();
  const size_t done = kernel.spin(4'000'000);
  return done / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace sba
