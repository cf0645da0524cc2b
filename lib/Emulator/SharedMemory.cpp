#include "SharedMemory.h"

#include "Fault.h"
#include "GlobalMemory.h"

#include <algorithm>

namespace tileemu {

static bool shareWarp(const Moment &a, const Moment &b) {
  return a.thread / 32 == b.thread / 32;
}

static bool isOrdered(const Moment &before, const Moment &now) {
  return before.barriers != now.barriers || before.thread == now.thread ||
         (shareWarp(before, now) && before.warpBarriers != now.warpBarriers);
}

SharedMemory::SharedMemory(size_t bytes)
    : data(bytes, kPoison), histories(bytes) {}

std::span<SharedMemory::History> SharedMemory::claim(uint64_t offset,
                                                     size_t bytes) {
  if (bytes > data.size() || offset > data.size() - bytes)
    fail(bytes, " bytes at offset ", offset, " are outside the ", data.size(),
         " of shared memory");
  std::span claimed = std::span(histories).subspan(offset, bytes);
  for (const History &history : claimed)
    if (history.isInFlight)
      fail("shared byte ", &history - histories.data(),
           " is used before the asynchronous copy of thread ",
           history.write.thread, " on line ", history.write.line,
           " has been waited for");
  return claimed;
}

void SharedMemory::checkOrder(const History &history, const Moment &before,
                              const char *verb, const Moment &now) const {
  if (before.signal != 0
          ? witnesses[before.signal] >> now.thread / 32 & 1
          : seen[now.thread / 32][before.thread / 32] > before.arrivals)
    return;
  bool isShared = &before == &history.write && history.hasManyWriters;
  bool passedAll = before.barriers != now.barriers ||
                   (!history.spansWarps && shareWarp(before, now) &&
                    before.warpBarriers != now.warpBarriers);
  if (!(isShared ? passedAll : isOrdered(before, now)))
    fail("race on shared byte ", &history - histories.data(), ", which thread ",
         before.thread, " ", verb, " on line ", before.line,
         " with no barrier since");
}

void SharedMemory::checkReads(const History &history, const Moment &now) const {
  checkOrder(history, history.read, "read", now);
  checkOrder(history, history.otherRead, "read", now);
}

void SharedMemory::read(uint64_t offset, std::span<std::byte> to,
                        const Moment &now) {
  for (History &history : claim(offset, to.size())) {
    checkOrder(history, history.write, "wrote", now);
    if (!isOrdered(history.read, now) &&
        (!shareWarp(history.read, now) || isOrdered(history.otherRead, now) ||
         shareWarp(history.otherRead, now)))
      history.otherRead = history.read;
    history.read = now;
  }
  std::copy_n(data.data() + offset, to.size(), to.data());
}

void SharedMemory::write(uint64_t offset, std::span<const std::byte> from,
                         const Moment &now) {
  std::span claimed = claim(offset, from.size());
  bool repeats =
      std::ranges::equal(from, std::span(data).subspan(offset, from.size()));
  for (History &history : claimed) {
    checkReads(history, now);
    if (!repeats || history.isAtomic)
      checkOrder(history, history.write, "wrote", now);
    history = {now, {}, {}, fences};
  }
  std::ranges::copy(from, data.data() + offset);
}

std::byte *SharedMemory::update(uint64_t offset, size_t bytes,
                                const Moment &now) {
  for (History &history : claim(offset, bytes)) {
    checkReads(history, now);
    if (!history.isAtomic)
      checkOrder(history, history.write, "wrote", now);
    // A plain access must be ordered after all the updates, not only the last.
    if (history.isAtomic && history.write.barriers == now.barriers &&
        (history.hasManyWriters || !isOrdered(history.write, now))) {
      history.hasManyWriters = true;
      history.spansWarps |= !shareWarp(history.write, now);
      history.write = now;
    } else {
      history = {now, {}, {}};
    }
    history.isAtomic = true;
  }
  return data.data() + offset;
}

void SharedMemory::startCopy(uint64_t offset, size_t bytes, const Moment &now) {
  for (History &history : claim(offset, bytes)) {
    checkReads(history, now);
    // A copy by TMA has ended once any warp has seen it.
    if (history.write.signal == 0)
      checkOrder(history, history.write, "wrote", now);
    history = {now, {}, {}, 0, /*isInFlight=*/true};
  }
}

void SharedMemory::finishCopy(uint64_t offset, std::span<const std::byte> from,
                              const Moment &now) {
  for (History &history : std::span(histories).subspan(offset, from.size()))
    history = {now, {}, {}, now.signal == 0 ? fences : 0};
  std::ranges::copy(from, data.data() + offset);
}

uint32_t SharedMemory::addSignal() {
  witnesses.push_back(0);
  return witnesses.size() - 1;
}

void SharedMemory::witness(uint32_t signal, const Clock &released,
                           const Moment &now) {
  witnesses[signal] |= 1U << now.thread / 32;
  Clock &own = seen[now.thread / 32];
  std::ranges::transform(own, released, own.begin(), std::ranges::max);
}

void SharedMemory::readAsynchronously(uint64_t offset, std::span<std::byte> to,
                                      const Moment &now) {
  read(offset, to, now);
  for (const History &history : std::span(histories).subspan(offset, to.size()))
    if (history.fences == fences)
      fail("shared byte ", &history - histories.data(), " was written on line ",
           history.write.line, " with no fence.proxy.async since");
}

} // namespace tileemu
