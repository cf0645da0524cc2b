#include "Streams.h"

namespace tileemu {

void Stream::enqueue(Work work) {
  if (capture)
    capture->push_back(std::move(work));
  else
    pending.push_back(std::move(work));
}

void Stream::runUpTo(uint64_t count) {
  while (done < count) {
    Work work = std::move(pending.front());
    pending.pop_front();
    ++done;
    work();
  }
}

void Event::finish() const {
  if (stream)
    stream->runUpTo(count);
}

} // namespace tileemu
