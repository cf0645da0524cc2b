// Streams: their memory, their errors, events and graphs.

#include "Driver.h"

#include <bit>
#include <utility>

namespace tilert::cuda {

static constexpr TileDeviceStatus kNoError{};

/// A capture may free only what a capture has allocated.
struct Stream::Postponed {
  std::mutex mutex;
  std::vector<void *> memory;
};

static bool isCaptured(const Driver &driver, void *stream) {
  int state = 0;
  if (stream)
    driver.getCaptureState(stream, &state);
  return state != 0;
}

void Stream::freePostponed() {
  std::scoped_lock lock(postponed->mutex);
  for (void *memory : std::exchange(postponed->memory, {}))
    device->use().free(memory, handle.get());
}

Stream::Stream(std::shared_ptr<Device> owner, Handle stream, bool isBorrowed)
    : device(std::move(owner)), handle(std::move(stream)),
      isBorrowed(isBorrowed), postponed(std::make_shared<Postponed>()) {
  std::scoped_lock lock(device->mutex);
  if (device->statuses.empty())
    throw DeviceError("a device can have only " + std::to_string(kMostStreams) +
                      " streams at once");
  status = device->statuses.back();
  device->statuses.pop_back();
}

Stream::~Stream() {
  // The next stream must find the status clear, and no work still to use it.
  try {
    ContextScope context(*device);
    if (hasBegunCapture)
      endCapture();
    if (!isCapturing())
      freePostponed();
    if (tickets != 0) {
      clearStatus();
      device->use().synchronizeStream(handle.get());
    }
    std::scoped_lock lock(device->mutex);
    device->statuses.push_back(status);
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): the status is lost.
  }
}

std::shared_ptr<Stream> Stream::create(const std::shared_ptr<Device> &device) {
  void *stream = nullptr;
  device->use().createStream(&stream, /*NON_BLOCKING*/ 1);
  Handle handle = device->own(
      stream, [](const Driver &api, void *owned) { api.destroyStream(owned); });
  return std::shared_ptr<Stream>(
      new Stream(device, handle, /*isBorrowed=*/false));
}

std::shared_ptr<Stream> Stream::borrow(const std::shared_ptr<Device> &device,
                                       void *stream) {
  if (std::bit_cast<uintptr_t>(stream) == /*CU_STREAM_PER_THREAD*/ 2)
    refuse("the per-thread stream cannot be borrowed: it is another stream in "
           "each thread");
  return std::shared_ptr<Stream>(
      new Stream(device, Handle(device, stream), /*isBorrowed=*/true));
}

bool Stream::isCapturing() const {
  return isBorrowed ? isCaptured(device->use(), handle.get()) : hasBegunCapture;
}

std::shared_ptr<std::byte> Stream::allocate(int64_t bytes) {
  if (bytes > device->memoryBytes)
    return nullptr;
  bool isInGraph = isCapturing();
  if (!isInGraph)
    freePostponed();
  // An atomic update of a narrow element works on the whole word around it.
  size_t words = (std::max<int64_t>(bytes, 1) + 3) / 4;
  void *memory = nullptr;
  if (!device->use().allocate.ifMemoryAllows(&memory, 4 * words, device->pool,
                                             handle.get()))
    return nullptr;
  return std::static_pointer_cast<std::byte>(
      device->own(memory, [stream = handle, later = postponed,
                           isInGraph](const Driver &api, void *owned) {
        if (isInGraph || !isCaptured(api, stream.get()))
          return api.free(owned, stream.get());
        std::scoped_lock lock(later->mutex);
        later->memory.push_back(owned);
      }));
}

void Stream::copyToHost(void *to, const void *from, int64_t bytes) {
  if (isCapturing())
    refuse("a graph cannot hold work that reads from the GPU");
  const Driver &driver = device->use();
  driver.download(to, from, bytes, handle.get());
  driver.synchronizeStream(handle.get());
}

void Stream::clearStatus() {
  // A fill does nothing while the stream is in doubt.
  doubts = 0;
  fill({status, {}}, &kNoError, {}, sizeof kNoError);
}

void Stream::checkStatus() {
  if (doubts == 0)
    return;
  TileDeviceStatus found{};
  copyToHost(&found, status, sizeof found);
  doubts = 0;
  if (found.ticket == 0)
    return;
  clearStatus();
  const auto *text = std::bit_cast<const std::byte *>(found.message);
  uint32_t length = 0;
  copyToHost(&length, text, sizeof length);
  std::string message(length, '\0');
  if (length != 0)
    copyToHost(message.data(), text + sizeof length, length);
  throw Error(TileProgramError, message);
}

void Stream::read(void *to, const void *from, int64_t bytes) {
  copyToHost(to, from, bytes);
  checkStatus();
}

void Stream::synchronize() {
  if (isCapturing())
    refuse("a graph cannot hold a wait for its own stream");
  freePostponed();
  device->use().synchronizeStream(handle.get());
  checkStatus();
  std::scoped_lock lock(device->mutex);
  if (!device->deferredError.empty())
    throw DeviceError(std::exchange(device->deferredError, {}));
}

void Stream::settle() {
  if (doubts != 0 && !isCapturing())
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
  ContextScope context(*device);
  device->use().synchronizeEvent(handle.get());
}

double Event::getMillisecondsSince(const Event &start) const {
  ContextScope context(*device);
  start.synchronize();
  synchronize();
  float milliseconds = 0;
  device->use().getElapsedTime(&milliseconds, start.handle.get(), handle.get());
  return milliseconds;
}

void Stream::beginCapture() {
  if (isCapturing())
    refuse("the stream is being captured already");
  settle();
  device->use().beginCapture(handle.get(), /*THREAD_LOCAL*/ 1);
  hasBegunCapture = true;
}

Graph Stream::endCapture() {
  if (!std::exchange(hasBegunCapture, false))
    refuse("no capture has begun on the stream");
  const Driver &driver = device->use();
  Graph graph;
  graph.canFail = std::exchange(doubts, 0) != 0;
  void *recorded = nullptr;
  driver.endCapture(handle.get(), &recorded);
  Handle captured = device->own(recorded, [](const Driver &api, void *owned) {
    api.destroyGraph(owned);
  });
  freePostponed();
  void *executable = nullptr;
  // Otherwise a graph that leaves memory allocated could run only once.
  driver.instantiateGraph(&executable, captured.get(),
                          /*AUTO_FREE_ON_LAUNCH*/ 1);
  graph.stream = weak_from_this().lock();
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
