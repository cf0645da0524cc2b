// The C API: devices, streams, events and graphs.

#include "Handles.h"

using namespace tilert;

struct TileEvent {
  cuda::Event event;
};

struct TileGraph {
  cuda::Graph graph;
};

static cuda::Device &get(TileDevice *device) {
  return *require(device, "the device").device;
}

/// Runs `body` on a stream that must not be null.
static auto onStream(TileStream *stream, auto body) {
  StreamUse use(&require(stream, "the stream"));
  return body(*use.stream);
}

TileStatus tileDeviceCount(int32_t *count) {
  return guard([&] {
    require(count, "the place for the result") = 0;
    *count = cuda::Device::count();
  });
}

TileStatus tileDeviceOpen(int32_t ordinal, TileDevice **device) {
  return create(device,
                [&] { return new TileDevice{cuda::Device::open(ordinal)}; });
}

TileStatus tileDeviceOpenEmulator(int32_t architecture, TileDevice **device) {
  return create(device, [&] {
    return new TileDevice{cuda::Device::openEmulator({architecture, 0, 0})};
  });
}

TileStatus tileDeviceDescribe(TileDevice *device, TileDeviceInfo *info) {
  return guard([&] {
    cuda::Device &gpu = get(device);
    cuda::ContextScope context(gpu);
    cuda::Device::Usage usage = gpu.getUsage();
    require(info, "the place for the result") = {
        gpu.name.c_str(), gpu.ordinal, gpu.architecture, gpu.multiprocessors,
        gpu.memoryBytes,  usage.free,  usage.pooled,     usage.used};
  });
}

TileStatus tileDeviceDestroy(TileDevice *device) { return destroy(device); }

TileStatus tileStreamCreate(TileDevice *device, TileStream **stream) {
  return create(stream, [&] {
    cuda::ContextScope context(get(device));
    return new TileStream{cuda::Stream::create(device->device)};
  });
}

TileStatus tileStreamBorrow(TileDevice *device, void *handle,
                            TileStream **stream) {
  return create(stream, [&] {
    return new TileStream{
        cuda::Stream::borrow(get(device).shared_from_this(), handle)};
  });
}

TileStatus tileStreamSynchronize(TileStream *stream) {
  return guard(
      [&] { onStream(stream, std::mem_fn(&cuda::Stream::synchronize)); });
}

TileStatus tileStreamWait(TileStream *stream, const TileEvent *event) {
  return guard([&] {
    onStream(stream, [&](cuda::Stream &waiting) {
      waiting.wait(require(event, "the event").event);
    });
  });
}

TileStatus tileStreamDestroy(TileStream *stream) { return destroy(stream); }

TileStatus tileEventRecord(TileStream *stream, TileEvent **event) {
  return create(event, [&] {
    return new TileEvent{onStream(stream, std::mem_fn(&cuda::Stream::record))};
  });
}

TileStatus tileEventSynchronize(const TileEvent *event) {
  return guard([&] { require(event, "the event").event.synchronize(); });
}

TileStatus tileEventElapsed(const TileEvent *start, const TileEvent *end,
                            double *milliseconds) {
  return guard([&] {
    require(milliseconds, "the place for the result") =
        require(end, "the end")
            .event.getMillisecondsSince(require(start, "the start").event);
  });
}

TileStatus tileEventDestroy(TileEvent *event) { return destroy(event); }

TileStatus tileGraphBegin(TileStream *stream) {
  return guard(
      [&] { onStream(stream, std::mem_fn(&cuda::Stream::beginCapture)); });
}

TileStatus tileGraphEnd(TileStream *stream, TileGraph **graph) {
  return create(graph, [&] {
    return new TileGraph{
        onStream(stream, std::mem_fn(&cuda::Stream::endCapture))};
  });
}

TileStatus tileGraphLaunch(const TileGraph *graph) {
  return guard([&] {
    StreamUse use(&require(graph, "the graph").graph.getStream());
    graph->graph.replay();
  });
}

TileStatus tileGraphDestroy(TileGraph *graph) { return destroy(graph); }
