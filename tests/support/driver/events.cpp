#include <algorithm>

#include "support/driver/entry.hpp"

namespace specinf::test_driver {
namespace {

CUevent create(unsigned flags) {
  return self().events.add(
      std::make_shared<event>(event{.owner = &self().current_context(), .flags = flags}));
}

void record(event& mark, stream& target) {
  require(mark.owner == target.owner, CUDA_ERROR_INVALID_HANDLE);
  check_usable(target);
  if (!target.capturing) enqueue(target, {});
  mark.record = target.capturing ? nullptr : target.last;
  mark.captured = target.capturing != nullptr;
  mark.captured_in = target.capturing;
  mark.last_nodes = target.last_nodes;
}

void join_capture(stream& target, const event& mark) {
  const std::shared_ptr<capture> open = mark.captured_in.lock();
  require(open != nullptr);
  if (&target == target.owner->streams.front().get()) {
    spoil(*open, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  if (!target.capturing) {
    target.capturing = open;
    open->streams.push_back(&target);
  }
  if (target.capturing != open) spoil(*target.capturing, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  for (const std::size_t position : mark.last_nodes) {
    auto& known = target.last_nodes;
    if (std::count(known.begin(), known.end(), position) == 0) known.push_back(position);
  }
}

void wait_on_stream(stream& target, const event& mark) {
  check_usable(target);
  if (mark.captured) return join_capture(target, mark);
  const operation_ptr awaited = mark.record;  // A later record does not move this wait.
  if (!awaited) return;
  if (target.capturing) spoil(*target.capturing, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  const context& source = *mark.owner;
  if (source.device != target.owner->device) {
    // Work clocks differ between devices, so a host function does the waiting.
    const auto wait = [&source, awaited] {
      (void)result_under_lock([&] { self().wait(source, awaited); });
    };
    return enqueue(target,
                   {.what = {.kind = work_kind::host, .name = "peer wait", .effect = wait}});
  }
  std::vector<operation_ptr> after = enter(target);
  after.push_back(awaited);
  leave(target, submit(target, {}, std::move(after)));
}

event& outside_capture(CUevent handle) {
  event& mark = self().events[handle];
  if (const auto open = mark.captured_in.lock()) spoil(*open, CUDA_ERROR_CAPTURED_EVENT);
  require(!mark.captured, CUDA_ERROR_CAPTURED_EVENT);
  return mark;
}

CUresult query(const event& mark) {
  check_unsafe_call();
  return self().is_done(*mark.owner, mark.record) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

void wait_on_host(const event& mark) {
  check_unsafe_call();
  self().wait(*mark.owner, mark.record);
}

CUresult elapsed(float& milliseconds, CUevent first, CUevent second) {
  const event& from = outside_capture(first);
  const event& to = outside_capture(second);
  require(from.record && to.record && from.owner == to.owner &&
              ((from.flags | to.flags) & CU_EVENT_DISABLE_TIMING) == 0,
          CUDA_ERROR_INVALID_HANDLE);
  if (!self().is_done(*from.owner, from.record) || !self().is_done(*to.owner, to.record)) {
    return CUDA_ERROR_NOT_READY;
  }
  milliseconds = static_cast<float>(seconds_of(to.record->end - from.record->end) * 1e3);
  return CUDA_SUCCESS;
}

}  // namespace

ENTRY(cuEventCreate, , 2000, (CUevent * handle, unsigned flags), out(handle) = create(flags));
ENTRY(cuEventDestroy, , 2000, (CUevent handle), self().events.remove(handle));
ENTRY(cuEventDestroy, _v2, 4000, (CUevent handle), self().events.remove(handle));
STREAM_ENTRY(cuEventRecord, , 2000, (CUevent handle, CUstream on),
             record(self().events[handle], stream_of(on, null_means)));
STREAM_ENTRY(cuEventRecordWithFlags, , 11010, (CUevent handle, CUstream on, unsigned flags),
             require(flags == 0, CUDA_ERROR_NOT_SUPPORTED),
             record(self().events[handle], stream_of(on, null_means)));
STREAM_ENTRY(cuStreamWaitEvent, , 3020, (CUstream on, CUevent handle, unsigned flags),
             require(flags == 0, CUDA_ERROR_NOT_SUPPORTED),
             wait_on_stream(stream_of(on, null_means), self().events[handle]));
ENTRY(cuEventQuery, , 2000, (CUevent handle), query(outside_capture(handle)));
ENTRY(cuEventSynchronize, , 2000, (CUevent handle), wait_on_host(outside_capture(handle)));
ENTRY(cuEventElapsedTime, , 2000, (float* milliseconds, CUevent first, CUevent second),
      elapsed(out(milliseconds), first, second));
ENTRY(cuEventElapsedTime, _v2, 12080, (float* milliseconds, CUevent first, CUevent second),
      elapsed(out(milliseconds), first, second));

}  // namespace specinf::test_driver
