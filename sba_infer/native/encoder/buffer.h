// Memory for the kernel, aligned to cache lines.
#pragma once

#include <memory>
#include <new>

#if __has_include(<sys/mman.h>)
#include <sys/mman.h>
#endif

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>  // its macros do nothing in an ordinary build
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

namespace sba {

template <class T>
class Buffer {
 public:
  // Room for `count` values, which hold anything. It is reused while it is large enough.
  T* reserve(size_t count) {
    if (count > capacity_) allocate(count);
    // Spare room would hide an overflow from AddressSanitizer.
    ASAN_UNPOISON_MEMORY_REGION(data(), count * sizeof(T));
    ASAN_POISON_MEMORY_REGION(data() + count, (capacity_ - count) * sizeof(T));
    return data();
  }

  T* data() const { return data_.get(); }

 private:
  void allocate(size_t count) {
    // On huge pages, weights spread evenly over the cache's sets and table rows miss no TLB.
    constexpr size_t kHugePage = 2 << 20;
    const size_t alignment = count * sizeof(T) >= kHugePage / 8 ? kHugePage : 64;
    const size_t bytes = (count * sizeof(T) + alignment - 1) / alignment * alignment;
    void* memory = ::operator new(bytes, std::align_val_t(alignment));
#ifdef MADV_HUGEPAGE
    if (alignment == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    data_ = {static_cast<T*>(memory), Free{std::align_val_t(alignment)}};
    capacity_ = bytes / sizeof(T);
  }

  struct Free {
    std::align_val_t alignment;
    void operator()(T* memory) const { ::operator delete(memory, alignment); }
  };

  std::unique_ptr<T, Free> data_;
  size_t capacity_ = 0;
};

}  // namespace sba
