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

#if defined(__x86_64__)
// One leaf of CPUID, or zeros if the CPU lacks it.
struct Features {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  Features(unsigned leaf, unsigned part) { __get_cpuid_count(leaf, part, &eax, &ebx, &ecx, &edx); }
};
#endif

Paths detect() {
  Paths found;
#if defined(__x86_64__)
  // The CPU is asked directly, since Zig's Clang has no library behind __builtin_cpu_supports.
  const Features basic(1, 0), extended(7, 0);
  unsigned saved = 0;  // the registers that the operating system saves for each thread
  if (basic.ecx & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  const bool ymm = (saved & 0x06) == 0x06, zmm = (saved & 0xe6) == 0xe6;
  if (ymm && basic.ecx & bit_FMA && extended.ebx & bit_AVX2) {
    if (zmm && extended.ebx & bit_AVX512F && extended.ebx & bit_AVX512BW) {
      if (extended.ecx & bit_AVX512VNNI) found.emplace_back("avx512vnni", &avx512vnni_kernels);
      found.emplace_back("avx512", &avx512_kernels);
    }
    if (extended.eax >= 1 && Features(7, 1).eax & bit_AVXVNNI)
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
