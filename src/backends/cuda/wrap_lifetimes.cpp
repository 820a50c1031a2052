// The driver hands out a destroyed object's handle again, so what we know of it must go first.

#include "backends/cuda/wrapper.hpp"

namespace specinf::cuda {
namespace {

result destroy_stream(const visit& call, stream_handle stream) {
  call.shared().streams.stream_ending(stream, !call.shared().captures.includes(stream));
  return call();
}

result destroy_event(const visit& call, event_handle event) {
  if (call.in_trainer()) call.shared().events.set(event, {});
  return call();
}

result unload(const visit& call) {
  call.shared().codes.forget_kernels();
  return call();
}

void forget_context(const visit& call, context_handle ended) noexcept {
  call.shared().codes.forget_kernels();
  call.shared().streams.context_ended(ended);
}

/// Afterwards, since its work may run and write markers until the call returns.
result destroy_context(const visit& call, context_handle context) {
  const result outcome = call();
  if (ok(outcome)) forget_context(call, context);
  return outcome;
}

result destroy_green_context(const visit& call, void* green) {
  context_handle context = nullptr;
  driver.cuCtxFromGreenCtx(&context, green);
  return destroy_context(call, context);
}

result reset_primary(const visit& call, device_ordinal device) {
  return destroy_context(call, call.shared().streams.primary_context(device));
}

/// Only the last release destroys it.
result release_primary(const visit& call, device_ordinal device) {
  const result outcome = call();
  unsigned flags = 0;
  int active = 1;
  if (ok(outcome) && ok(driver.cuDevicePrimaryCtxGetState(device, &flags, &active)) &&
      active == 0) {
    forget_context(call, call.shared().streams.primary_context(device));
  }
  return outcome;
}

}  // namespace

#define SPECINF_WRAP_BOTH_VERSIONS(name, type, handler)               \
  SPECINF_WRAP(name, (type object), (object), handler(call, object)); \
  SPECINF_WRAP(name##_v2, (type object), (object), handler(call, object))

SPECINF_WRAP_BOTH_VERSIONS(cuStreamDestroy, stream_handle, destroy_stream);
SPECINF_WRAP_BOTH_VERSIONS(cuEventDestroy, event_handle, destroy_event);
SPECINF_WRAP_BOTH_VERSIONS(cuCtxDestroy, context_handle, destroy_context);
SPECINF_WRAP_BOTH_VERSIONS(cuDevicePrimaryCtxReset, device_ordinal, reset_primary);
SPECINF_WRAP_BOTH_VERSIONS(cuDevicePrimaryCtxRelease, device_ordinal, release_primary);
SPECINF_WRAP(cuGreenCtxDestroy, (void* green), (green), destroy_green_context(call, green));
SPECINF_WRAP(cuModuleUnload, (void* code), (code), unload(call));
SPECINF_WRAP(cuLibraryUnload, (void* code), (code), unload(call));

}  // namespace specinf::cuda
