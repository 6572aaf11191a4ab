// Packages written in Rust take random bytes from this library of Windows, which wine 8 lacks.
#include <stddef.h>

unsigned char SystemFunction036(void* bytes, unsigned long size);  // RtlGenRandom, in advapi32

__declspec(dllexport) int ProcessPrng(void* bytes, size_t size) {
  return SystemFunction036(bytes, size);
}
