#include <algorithm>

#include "support/driver/entry.hpp"

namespace specinf::test_driver {
namespace {

void begin(stream& target, CUstreamCaptureMode mode) {
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  require(&target != target.owner->streams.front().get(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!target.capturing, CUDA_ERROR_ILLEGAL_STATE);
  target.capturing = std::make_shared<capture>(capture{.id = self().next_id++,
                                                       .mode = mode,
                                                       .thread = self().this_thread().id,
                                                       .streams = {&target}});
  self().captures.push_back(target.capturing);
}

/// Whether everything that was captured leads to the end of the first stream.
bool is_joined(const capture& open) {
  const auto& nodes = open.recorded->nodes;
  std::vector<bool> leads(nodes.size());
  for (const std::size_t last : open.streams.front()->last_nodes) leads[last] = true;
  for (std::size_t position = nodes.size(); position-- > 0;) {
    if (!leads[position]) return false;
    for (const std::size_t earlier : nodes[position].after) leads[earlier] = true;
  }
  return true;
}

void end(stream& target, CUgraph& handle) {
  handle = nullptr;
  const std::shared_ptr<capture> open = target.capturing;
  require(open != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  if (open->streams.front() != &target) spoil(*open, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  require(open->mode == CU_STREAM_CAPTURE_MODE_RELAXED || open->thread == self().this_thread().id,
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  const bool joined = is_joined(*open);
  for (stream* each : open->streams) {
    each->capturing = nullptr;
    each->last_nodes.clear();
  }
  std::erase(self().captures, open);
  require(!open->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  handle = self().graphs.add(open->recorded);
}

template <class Value>
void report(Value* wanted, std::type_identity_t<Value> value) {
  if (wanted != nullptr) *wanted = value;
}

void describe(stream& target, CUstreamCaptureStatus& status, cuuint64_t* id = nullptr,
              CUgraph* recorded = nullptr, const CUgraphNode** last = nullptr,
              std::size_t* last_count = nullptr) {
  // Asking, unlike using the legacy stream, does the capture no harm.
  require(capture_blocking(target) == nullptr, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  const capture* open = target.capturing.get();
  status = open == nullptr     ? CU_STREAM_CAPTURE_STATUS_NONE
           : open->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                               : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
  target.last_node_handles.clear();
  for (const std::size_t position : target.last_nodes) {
    target.last_node_handles.push_back(handle_of(open->recorded->nodes[position]));
  }
  report(id, open->id);
  if (recorded != nullptr) *recorded = self().graphs.add(open->recorded);
  report(last, target.last_node_handles.data());
  report(last_count, target.last_node_handles.size());
}

}  // namespace

void spoil(capture& open, CUresult code) {
  open.invalidated = true;
  throw failure{code};
}

void check_unsafe_call() {
  const thread_state& caller = self().this_thread();
  if (caller.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (const auto& open : self().captures) {
    const bool forbids = open->thread == caller.id
                             ? open->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : open->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                   caller.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (forbids) spoil(*open, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
}

STREAM_ENTRY(cuStreamBeginCapture, , 10000, (CUstream on),
             begin(stream_of(on, null_means), CU_STREAM_CAPTURE_MODE_GLOBAL));
STREAM_ENTRY(cuStreamBeginCapture, _v2, 10010, (CUstream on, CUstreamCaptureMode mode),
             begin(stream_of(on, null_means), mode));
STREAM_ENTRY(cuStreamEndCapture, , 10000, (CUstream on, CUgraph* recorded),
             end(stream_of(on, null_means), out(recorded)));
STREAM_ENTRY(cuStreamIsCapturing, , 10000, (CUstream on, CUstreamCaptureStatus* status),
             describe(stream_of(on, null_means), out(status)));
STREAM_ENTRY(cuStreamGetCaptureInfo, , 10010,
             (CUstream on, CUstreamCaptureStatus* status, cuuint64_t* id),
             describe(stream_of(on, null_means), out(status), id));
STREAM_ENTRY(cuStreamGetCaptureInfo, _v2, 11030,
             (CUstream on, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* recorded,
              const CUgraphNode** last, size_t* count),
             describe(stream_of(on, null_means), out(status), id, recorded, last, count));
STREAM_ENTRY(cuStreamGetCaptureInfo, _v3, 12030,
             (CUstream on, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* recorded,
              const CUgraphNode** last, const CUgraphEdgeData** edges, size_t* count),
             report(edges, nullptr),
             describe(stream_of(on, null_means), out(status), id, recorded, last, count));
ENTRY(cuThreadExchangeStreamCaptureMode, , 10010, (CUstreamCaptureMode * mode),
      std::swap(out(mode), self().this_thread().capture_mode));

}  // namespace specinf::test_driver
