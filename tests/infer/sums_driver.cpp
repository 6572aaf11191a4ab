// Prints the int8 product of the files `weights` and `inputs`, for test_paths.py.
#include <cstdio>

#include "encoder/products.h"

using namespace sba;

constexpr int kOutputs = 64, kInputs = 128, kTexts = 11;
int8_t weights[kOutputs][kInputs];
alignas(64) int8_t packed[kOutputs / kPanel][kInputs / 4][kPanel][4];
alignas(64) uint8_t bytes[kTexts][kInputs];
alignas(64) int32_t totals[kOutputs];
alignas(64) float inputs[kTexts][kInputs], scales[kOutputs], outputs[kTexts][kOutputs];

int main() {
  if (!std::fread(weights, sizeof weights, 1, std::fopen("weights", "rb")) ||
      !std::fread(inputs, sizeof inputs, 1, std::fopen("inputs", "rb")))
    return 1;
  for (int o = 0; o < kOutputs; ++o) {
    scales[o] = 1;
    for (int i = 0; i < kInputs; ++i)
      totals[o] += packed[o / kPanel][i / 4][o % kPanel][i % 4] = weights[o][i];
  }
  const uint8_t* rows[kTexts];
  for (int r = 0; r < kTexts; ++r) {
    for (int i = 0; i < kInputs; i += kLanes) narrow(at(inputs[r] + i), 1, bytes[r] + i);
    rows[r] = bytes[r];
  }
  const Layer layer{packed, nullptr, scales, totals, kInputs, kOutputs / kPanel};
  for (int panel = 0; panel < layer.panels; ++panel)
    in_groups<Int8>(kTexts, [&]<int N>(Rows<N>, int first) {
      Vec sums[N][4];
      multiply<Int8>(layer, panel, rows + first, sums);
      for (int r = 0; r < N; ++r)
        __builtin_memcpy(outputs[first + r] + panel * kPanel, sums[r], sizeof sums[r]);
    });
  std::fwrite(outputs, sizeof outputs, 1, stdout);
}
