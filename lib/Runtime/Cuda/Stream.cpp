// Streams: their memory, their errors, events and graphs.

#include "Driver.h"

#include <bit>
#include <utility>

namespace tilert::cuda {

static constexpr TileStatus kNoError{};

Stream::Stream(std::shared_ptr<Device> owner, Handle stream)
    : device(std::move(owner)), handle(std::move(stream)),
      status(allocate(sizeof kNoError)) {
  if (!status)
    throw Error("the GPU has no memory left");
  fill({status.get(), {}}, &kNoError, {}, sizeof kNoError);
}

std::shared_ptr<Stream> Stream::create(const std::shared_ptr<Device> &device) {
  void *stream = nullptr;
  device->use().createStream(&stream, /*NON_BLOCKING*/ 1);
  return std::shared_ptr<Stream>(new Stream(
      device, device->own(stream, [](const Driver &api, void *owned) {
        api.destroyStream(owned);
      })));
}

std::shared_ptr<Stream> Stream::borrow(const std::shared_ptr<Device> &device,
                                       void *stream) {
  return std::shared_ptr<Stream>(new Stream(device, Handle(device, stream)));
}

std::shared_ptr<std::byte> Stream::allocate(int64_t bytes) {
  if (bytes > device->memoryBytes)
    return nullptr;
  // An atomic update of a narrow element works on the whole word around it.
  size_t words = (std::max<int64_t>(bytes, 1) + 3) / 4;
  void *memory = nullptr;
  if (!device->use().allocate.ifMemoryAllows(&memory, 4 * words, device->pool,
                                             handle.get()))
    return nullptr;
  return std::static_pointer_cast<std::byte>(
      device->own(memory, [stream = handle](const Driver &api, void *owned) {
        api.free(owned, stream.get());
      }));
}

void Stream::copyToHost(void *to, const void *from, int64_t bytes) {
  if (isCapturing)
    throw Error("a graph cannot hold work that reads from the GPU");
  const Driver &driver = device->use();
  driver.download(to, from, bytes, handle.get());
  driver.synchronizeStream(handle.get());
}

void Stream::checkStatus() {
  if (doubts == 0)
    return;
  TileStatus found{};
  copyToHost(&found, status.get(), sizeof found);
  doubts = 0;
  if (found.ticket == 0)
    return;
  fill({status.get(), {}}, &kNoError, {}, sizeof kNoError);
  const auto *text = std::bit_cast<const std::byte *>(found.message);
  uint32_t length = 0;
  copyToHost(&length, text, sizeof length);
  std::string message(length, '\0');
  if (length != 0)
    copyToHost(message.data(), text + sizeof length, length);
  throw Error(message);
}

void Stream::read(void *to, const void *from, int64_t bytes) {
  copyToHost(to, from, bytes);
  checkStatus();
}

void Stream::synchronize() {
  if (isCapturing)
    throw Error("a graph cannot hold a wait for its own stream");
  device->use().synchronizeStream(handle.get());
  checkStatus();
  std::scoped_lock lock(device->mutex);
  if (!device->deferredError.empty())
    throw Error(std::exchange(device->deferredError, {}));
}

void Stream::settle() {
  if (!isCapturing)
    checkStatus();
}

Event Stream::record() {
  const Driver &driver = device->use();
  void *created = nullptr;
  driver.createEvent(&created, 0);
  Event event;
  event.device = device;
  event.handle = device->own(
      created, [](const Driver &api, void *owned) { api.destroyEvent(owned); });
  driver.recordEvent(created, handle.get());
  return event;
}

void Stream::wait(const Event &event) {
  device->use().waitForEvent(handle.get(), event.handle.get(), 0);
}

void Event::synchronize() const {
  device->use().synchronizeEvent(handle.get());
}

double Event::getMillisecondsSince(const Event &start) const {
  start.synchronize();
  synchronize();
  float milliseconds = 0;
  device->use().getElapsedTime(&milliseconds, start.handle.get(), handle.get());
  return milliseconds;
}

Graph Stream::capture(const std::function<void()> &body) {
  settle();
  const Driver &driver = device->use();
  driver.beginCapture(handle.get(), /*THREAD_LOCAL*/ 1);
  isCapturing = true;
  Graph graph;
  auto end = [&] {
    isCapturing = false;
    graph.canFail = std::exchange(doubts, 0) != 0;
    void *captured = nullptr;
    device->use().endCapture(handle.get(), &captured);
    return device->own(captured, [](const Driver &api, void *owned) {
      api.destroyGraph(owned);
    });
  };
  try {
    body();
  } catch (...) {
    end();
    throw;
  }
  Handle captured = end();
  void *executable = nullptr;
  driver.instantiateGraph(&executable, captured.get(), 0);
  graph.stream = shared_from_this();
  graph.handle = device->own(executable, [](const Driver &api, void *owned) {
    api.destroyExecutableGraph(owned);
  });
  return graph;
}

void Graph::replay() const {
  stream->device->use().launchGraph(handle.get(), stream->handle.get());
  stream->doubts += canFail;
}

} // namespace tilert::cuda
