#include "Call.h"

#include "TileDialect/Runtime/ABI.h"

using tilert::Call;

Call *&Call::current() {
  thread_local Call *call = nullptr;
  return call;
}

void Call::failOnDevice(const tilert::Error &failure) {
  error = "";
  detail = failure.what();
  status = failure.status;
}

const char *Call::run(TileEntry entry, int64_t *words) {
  tilert::CallScope scope(*this);
  entry(words);
  if (!allocations.empty())
    allocations.clear();
  // If a kernel has failed, it did so before the host function.
  try {
    if (stream)
      stream->settle();
  } catch (const tilert::Error &failure) {
    failOnDevice(failure);
  }
  if (detail.empty())
    return error;
  thread_local std::string message;
  message = error.load() + detail;
  return message.c_str();
}

const char *tileRtCall(TileEntry entry, int64_t *words, int32_t threads) {
  Call call;
  call.threads = threads;
  return call.run(entry, words);
}

void tileRtFail(const char *message) {
  const char *none = nullptr;
  Call::current()->error.compare_exchange_strong(none, message);
}

int32_t tileRtFailed() { return Call::current()->error != nullptr; }
