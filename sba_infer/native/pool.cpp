#include "pool.h"

#ifndef _WIN32
#include <pthread.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace sba {
namespace {

struct Job {
  const std::function<void(size_t)>& task;
  const size_t tasks;
  size_t seats;  // how many more workers may join
  std::atomic<size_t> next{0}, workers{0};
  std::atomic_flag failed{};
  std::exception_ptr error{};

  void work() noexcept {
    try {
      for (size_t i; (i = next++) < tasks;) task(i);
    } catch (...) {
      if (!failed.test_and_set()) error = std::current_exception();
    }
  }
};

// Waking a thread takes as long as encoding several texts, so a short wait is spent awake.
template <class Ready>
void linger(Ready ready) {
  const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (!ready() && std::chrono::steady_clock::now() < until) std::this_thread::yield();
}

class Pool {
 public:
  void run(Job& job) {
    const size_t seats = job.seats;
    std::unique_lock lock(mutex_);
    hire(seats);
    open_.push_back(&job);
    has_work_ = true;
    lock.unlock();
    for (size_t i = 0; i < seats; ++i) posted_.notify_one();

    job.work();

    lock.lock();
    close(job);
    lock.unlock();
    linger([&] { return job.workers == 0; });
    lock.lock();
    finished_.wait(lock, [&] { return job.workers == 0; });
  }

 private:
  void hire(size_t wanted) {
    try {
      for (; workers_ < wanted; ++workers_) std::thread(&Pool::serve, this).detach();
    } catch (const std::system_error&) {
      // The system allows no more threads. The caller does whatever no worker takes.
    }
  }

  void close(Job& job) {
    std::erase(open_, &job);
    has_work_ = !open_.empty();
  }

  void serve() {
    for (;;) {
      linger([this] { return has_work_.load(); });
      std::unique_lock lock(mutex_);
      posted_.wait(lock, [this] { return !open_.empty(); });
      Job& job = *open_.front();
      ++job.workers;
      if (--job.seats == 0) close(job);
      lock.unlock();
      job.work();
      lock.lock();
      if (--job.workers == 0) finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  std::vector<Job*> open_;
  std::atomic<bool> has_work_{false};
  size_t workers_ = 0;
};

// Never destroyed, since its threads outlive main(). A forked child has none of those threads and
// may inherit a held lock, so it starts a pool of its own.
Pool* pool = new Pool;
#ifndef _WIN32
[[maybe_unused]] const int kAtFork = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif

}  // namespace

void run_on_pool(size_t tasks, int threads, const std::function<void(size_t)>& task) {
  Job job{task, tasks, std::min<size_t>(tasks, threads) - 1};
  pool->run(job);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace sba
