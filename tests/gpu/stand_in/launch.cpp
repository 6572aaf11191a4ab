// Runs the kernel on the CPU: a thread for each of a block's threads, and one block after another.
//
//   launch BLOCKS THREADS LINE
//
// The barrier on the kernel's line LINE is left out. Standard input has the kernel's arguments,
// each after its size in bytes. The arrays that it may write go to standard output.
#include <pthread.h>

#include <cstring>
#include <thread>
#include <tuple>
#include <vector>

#include "fused.cu"

extern char __start_block_memory[], __stop_block_memory[];

// Used in turn. With one, ThreadSanitizer would take a thread that wakes late from it to come after
// all that the others have done since, up to their next wait.
static pthread_barrier_t barriers[2];
static int left_out;
static std::vector<std::pair<void*, size_t>> outputs;

void barrier(int line) {
  thread_local int turn;
  if (line != left_out) pthread_barrier_wait(&barriers[turn ^= 1]);
}

static void require(bool holds) {
  if (holds) return;
  std::fputs("the arguments do not fit the kernel's parameters\n", stderr);
  std::exit(1);
}

// Each array has an allocation of its exact size, so that AddressSanitizer sees an overrun.
template <class T>
static T next_argument() {
  size_t size;
  void* memory;
  require(std::fread(&size, sizeof size, 1, stdin) && !posix_memalign(&memory, 256, size) &&
          std::fread(memory, size, 1, stdin));
  if constexpr (std::is_pointer_v<T>) {
    if (!std::is_const_v<std::remove_pointer_t<T>>) outputs.emplace_back(memory, size);
    return static_cast<T>(memory);
  } else {
    require(size == sizeof(T));
    return *static_cast<T*>(memory);
  }
}

template <class... Parameters>
static void launch(void (*kernel)(Parameters...), unsigned blocks, unsigned size) {
  const std::tuple<Parameters...> arguments{next_argument<Parameters>()...};
  require(std::getchar() == EOF && blocks > 0 && size == kThreads);
  for (auto& each : barriers) pthread_barrier_init(&each, nullptr, size);
  std::vector<std::jthread> threads;
  for (unsigned thread = 0; thread < size; ++thread)
    threads.emplace_back([=] {
      threadIdx.x = thread;
      for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        if (thread == 0)
          std::memset(__start_block_memory, 0xFF, __stop_block_memory - __start_block_memory);
        barrier(-1);
        std::apply(kernel, arguments);
        barrier(-1);
      }
    });
}

int main(int, char** words) {
  left_out = std::atoi(words[3]);
  launch(encode, std::atoi(words[1]), std::atoi(words[2]));
  for (auto [memory, size] : outputs) std::fwrite(memory, size, 1, stdout);
}
