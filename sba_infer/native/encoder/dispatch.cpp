#include "dispatch.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "check.h"

namespace sba {
namespace {

using Paths = std::vector<std::pair<std::string, const Kernels*>>;

Paths detect() {
  Paths found;
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw")) {
      if (__builtin_cpu_supports("avx512vnni"))
        found.emplace_back("avx512vnni", &avx512vnni_kernels);
      found.emplace_back("avx512", &avx512_kernels);
    }
    unsigned eax, ignored;  // few versions of Clang know this one by name
    if (__get_cpuid_count(7, 1, &eax, &ignored, &ignored, &ignored) && eax & bit_AVXVNNI)
      found.emplace_back("avxvnni", &avxvnni_kernels);
    found.emplace_back("avx2", &avx2_kernels);
  }
#elif defined(__aarch64__) && defined(__APPLE__)
  found.emplace_back("dotprod", &dotprod_kernels);
#elif defined(__aarch64__) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) found.emplace_back("dotprod", &dotprod_kernels);
#endif
  found.emplace_back("generic", &generic_kernels);
  return found;
}

// Asked once, since a hypervisor takes many microseconds to answer.
const Paths kPaths = detect();

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& [name, kernels] : kPaths) names.push_back(name);
  return names;
}

const Kernel& kernel_for(const std::string& instruction_set, const std::string& precision) {
  for (const auto& [name, kernels] : kPaths) {
    if (name != instruction_set) continue;
    if (precision == "fp32") return kernels->fp32;
    if (precision == "int16") return kernels->int16;
    if (precision == "int8") return kernels->int8;
    check(precision == "int8v2", "no kernel has that precision");
    return kernels->int8v2;
  }
  throw std::invalid_argument("this CPU does not run " + instruction_set);
}

}  // namespace sba
