// Each helper is a task of oneTBB that stays a little while after a job, since
// launches come in runs and a new task takes microseconds to start and to end.
// A job never waits for a helper that has not started, as it would at an OpenMP
// barrier.

#include "Team.h"

#include "Call.h"

#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

namespace tilert {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// A waiting thread keeps its core for this long, and then offers it to others.
static constexpr auto kKeepsCore = 40us;
/// A helper waits this long for another job.
static constexpr auto kLingers = 100us;
/// It takes none after this long, so that oneTBB can lend it to other work.
static constexpr auto kTenure = 10ms;
/// The caller waits this long for a helper before it sleeps.
static constexpr auto kStaysAwake = 1ms;

int getThreadLimit() {
  static const int cores = tbb::info::default_concurrency();
  int wanted = Call::current()->threads;
  return wanted > 0 ? std::min(wanted, cores) : cores;
}

static thread_local uint64_t currentJob = 0;

uint64_t getCurrentJob() { return currentJob; }

/// Returns false if `holds` is still false after `patience`.
static bool spinUntil(auto holds, Clock::duration patience) {
  Clock::time_point start = Clock::now();
  while (!holds()) {
    Clock::duration waited = Clock::now() - start;
    if (waited > patience)
      return false;
    if (waited > kKeepsCore)
      std::this_thread::yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  return true;
}

namespace {
struct Job {
  void run(int64_t own) const {
    CallScope scope(*call);
    currentJob = number;
    (*work)(own);
    currentJob = 0;
  }

  Call *call;
  const std::function<void(int64_t)> *work;
  uint64_t number;
  /// The caller's rounding, and its treatment of subnormals.
  femode_t mode;
};

/// Where the caller meets one helper. Unless it is empty, it has one task.
class alignas(64) Seat : public std::enable_shared_from_this<Seat> {
public:
  void offer(const Job &next, int64_t own, tbb::task_arena &arena) {
    job = next;
    if (state.exchange(Offered) != Empty)
      return;
    forTask = shared_from_this();
    // The sanitizer cannot know that a task may read its closure.
    arena.enqueue([this, own] [[gnu::no_sanitize_thread]] () { serve(own); });
  }

  /// Takes the offer back, or else waits for the job's end.
  void settle() {
    if (change(Offered, Idle))
      return;
    while (!spinUntil([&] { return state != Working; }, kStaysAwake))
      state.wait(Working);
  }

private:
  // NOLINTNEXTLINE(performance-enum-size): a futex has 32 bits.
  enum State : int { Empty, Idle, Offered, Working };

  void serve(int64_t own) {
    std::shared_ptr<Seat> self = forTask.exchange(nullptr);
    femode_t usual;
    fegetmode(&usual);
    Clock::time_point last = Clock::now() + kTenure;
    for (bool stays = true; stays;) {
      if (!spinUntil([&] { return state == Offered; }, kLingers)) {
        stays = !change(Idle, Empty);
      } else if (change(Offered, Working)) {
        fesetmode(&job.mode);
        job.run(own);
        stays = Clock::now() < last;
        state = stays ? Idle : Empty;
        state.notify_one();
      }
    }
    fesetmode(&usual);
  }

  bool change(State from, State to) {
    return state.compare_exchange_strong(from, to);
  }

  std::atomic<State> state = Empty;
  Job job{};
  /// A task may outlive the calling thread.
  std::atomic<std::shared_ptr<Seat>> forTask;
};
} // namespace

void runOnThreads(int64_t threads,
                  const std::function<void(int64_t)> &work) noexcept {
  static std::atomic<uint64_t> jobs = 0;
  // Each caller has its own, so that oneTBB divides its threads among them.
  thread_local struct {
    std::optional<tbb::task_arena> arena;
    std::vector<std::shared_ptr<Seat>> seats;
  } team;
  // A larger arena would wake threads that the call may not use.
  if (!team.arena || team.arena->max_concurrency() != getThreadLimit())
    team.arena.emplace(getThreadLimit());
  while (std::ssize(team.seats) < threads - 1)
    team.seats.push_back(std::make_shared<Seat>());
  std::span seats(team.seats.data(), threads - 1);

  Job job{Call::current(), &work, ++jobs, {}};
  fegetmode(&job.mode);
  job.call->isParallel = true;
  for (int64_t own = 1; own < threads; ++own)
    seats[own - 1]->offer(job, own, *team.arena);
  job.run(0);
  for (const std::shared_ptr<Seat> &seat : seats)
    seat->settle();
  job.call->isParallel = false;
}

} // namespace tilert
