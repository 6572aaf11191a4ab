// The process's worker threads. Any number of callers may share them, and a fork may happen at
// any moment.
#pragma once

#include <cstddef>
#include <functional>

namespace sba {

void run_on_pool(size_t tasks, int threads, const std::function<void(size_t)>& task);

// Runs task(0) to task(tasks - 1) on at most `threads` threads, the caller's among them.
template <class Task>
void parallel_for(size_t tasks, int threads, Task task) {
  if (tasks > 1 && threads > 1) return run_on_pool(tasks, threads, std::ref(task));
  for (size_t i = 0; i < tasks; ++i) task(i);
}

}  // namespace sba
