#include "Call.h"

#include "TileDialect/Runtime/ABI.h"

using tilert::Call;

Call *&Call::current() {
  thread_local Call *call = nullptr;
  return call;
}

const char *tileRtCall(TileEntry entry, int64_t *words, int32_t threads) {
  Call call;
  call.threads = threads;
  tilert::CallScope scope(call);
  entry(words);
  if (call.detail.empty())
    return call.error;
  thread_local std::string message;
  message = call.error.load() + call.detail;
  return message.c_str();
}

void tileRtFail(const char *message) {
  const char *none = nullptr;
  Call::current()->error.compare_exchange_strong(none, message);
}

int32_t tileRtFailed() { return Call::current()->error != nullptr; }
