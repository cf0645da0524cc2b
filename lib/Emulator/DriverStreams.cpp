// The stand-in driver's streams, events and graphs.

#include "Driver.h"

#include <utility>

namespace tileemu {

void Context::enqueue(const Stream *stream, Work work) {
  find(stream)->enqueue([this, work = std::move(work)] {
    try {
      if (fault.empty())
        work();
    } catch (const Fault &error) {
      fault = error.what();
    }
  });
}

void Context::finish(Stream &stream) {
  if (stream.capture) {
    stream.captureIsSpoiled = true;
    fail("a stream cannot be waited for while it is captured");
  }
  stream.finish();
  if (!fault.empty())
    fail(fault);
}

void Context::finishAll() {
  finish(*defaultStream);
  for (const auto &[handle, stream] : streams.all)
    finish(*stream);
}

static Status createStream(Stream **stream, unsigned flags) {
  constexpr unsigned kNonBlocking = 1;
  return inContext(InvalidValue, [&](Context &context) {
    if (flags != kNonBlocking)
      fail("only non-blocking streams are supported");
    *stream = context.streams.add();
  });
}

static Status destroyStream(Stream *stream) {
  return inContext(InvalidHandle, [&](Context &context) {
    context.finish(*context.streams.find(stream));
    context.streams.remove(stream);
  });
}

static Status finishStream(Stream *stream) {
  return inContext(CaptureUnsupported, [&](Context &context) {
    context.finish(*context.find(stream));
  });
}

static Status finishAll() {
  return inContext(CaptureUnsupported,
                   [](Context &context) { context.finishAll(); });
}

static Status createEvent(Event **event, unsigned) {
  return inContext(InvalidValue,
                   [&](Context &context) { *event = context.events.add(); });
}

static Status destroyEvent(Event *event) {
  return inContext(InvalidHandle,
                   [&](Context &context) { context.events.remove(event); });
}

static Status recordEvent(Event *event, Stream *handle) {
  return inContext(InvalidHandle, [&](Context &context) {
    const std::shared_ptr<Stream> &stream = context.find(handle);
    if (stream->capture)
      fail("events in graphs are not supported");
    *context.events.find(event) = {stream, stream->getCount()};
  });
}

static Status finishEvent(Event *event) {
  return inContext(InvalidHandle, [&](Context &context) {
    context.events.find(event)->finish();
  });
}

static Status waitForEvent(Stream *stream, Event *event, unsigned) {
  return inContext(InvalidHandle, [&](Context &context) {
    if (context.find(stream)->capture)
      fail("a capture cannot wait for work outside it");
    context.enqueue(stream,
                    [place = *context.events.find(event)] { place.finish(); });
  });
}

/// No time passes on this device.
static Status getElapsedTime(float *milliseconds, Event *start, Event *end) {
  return inContext(InvalidHandle, [&](Context &context) {
    if (!context.events.find(start)->stream ||
        !context.events.find(end)->stream)
      fail("an event has not been recorded");
    *milliseconds = 0;
  });
}

static Status beginCapture(Stream *handle, int /*mode*/) {
  return inContext(CaptureUnsupported, [&](Context &context) {
    if (!handle || context.find(handle)->capture)
      fail("the stream is the default one, or is being captured");
    handle->capture.emplace();
  });
}

static Status getCaptureState(Stream *stream, int *state) {
  return inContext(InvalidHandle, [&](Context &context) {
    *state = context.find(stream)->capture.has_value();
  });
}

static Status endCapture(Stream *handle, Graph **graph) {
  return inContext(CaptureInvalidated, [&](Context &context) {
    Stream &stream = *context.find(handle);
    std::optional<Graph> captured = std::exchange(stream.capture, {});
    *graph = nullptr;
    if (std::exchange(stream.captureIsSpoiled, false) || !captured)
      fail("the stream has no valid capture");
    *graph = context.graphs.add(*captured);
  });
}

static Status instantiate(Graph **executable, Graph *graph, uint64_t flags) {
  return inContext(InvalidValue, [&](Context &context) {
    if (flags != /*AUTO_FREE_ON_LAUNCH*/ 1)
      fail("only graphs that free on launch are supported");
    *executable = context.executableGraphs.add(*context.graphs.find(graph));
  });
}

static Status launchGraph(Graph *executable, Stream *stream) {
  return inContext(InvalidValue, [&](Context &context) {
    for (const Work &work : *context.executableGraphs.find(executable))
      context.find(stream)->enqueue(work);
  });
}

static Status destroyGraph(Graph *graph) {
  return inContext(InvalidValue,
                   [&](Context &context) { context.graphs.remove(graph); });
}

static Status destroyExecutable(Graph *executable) {
  return inContext(InvalidValue, [&](Context &context) {
    context.executableGraphs.remove(executable);
  });
}

const Symbols &getStreamSymbols() {
  static const Symbols symbols{
      {"cuCtxSynchronize", {finishAll, 2000, 13000}},
      {"cuStreamCreate", {createStream, 2000}},
      {"cuStreamDestroy", {destroyStream, 4000}},
      {"cuStreamSynchronize", {finishStream, 2000}},
      {"cuStreamWaitEvent", {waitForEvent, 3020}},
      {"cuEventCreate", {createEvent, 2000}},
      {"cuEventDestroy", {destroyEvent, 4000}},
      {"cuEventRecord", {recordEvent, 2000}},
      {"cuEventSynchronize", {finishEvent, 2000}},
      {"cuEventElapsedTime", {getElapsedTime, 2000}},
      {"cuStreamBeginCapture", {beginCapture, 10010}},
      {"cuStreamIsCapturing", {getCaptureState, 10000}},
      {"cuStreamEndCapture", {endCapture, 10000}},
      {"cuGraphInstantiateWithFlags", {instantiate, 11040}},
      {"cuGraphLaunch", {launchGraph, 10000}},
      {"cuGraphDestroy", {destroyGraph, 10000}},
      {"cuGraphExecDestroy", {destroyExecutable, 10000}}};
  return symbols;
}

} // namespace tileemu
