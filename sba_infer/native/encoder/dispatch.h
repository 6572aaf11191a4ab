// Which kernels this CPU runs.
#pragma once

#include <string>
#include <vector>

#include "kernel.h"

namespace sba {

// The instruction sets that this build has and this CPU runs, fastest first.
std::vector<std::string> instruction_sets();

const Kernel& kernel_for(const std::string& instruction_set, const std::string& precision);

}  // namespace sba
