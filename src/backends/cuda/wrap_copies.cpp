#include "backends/cuda/copies.hpp"
#include "backends/cuda/wrapper.hpp"

namespace specinf::cuda {

using std::size_t;

#define SPECINF_LIST(...) __VA_ARGS__

// The last argument of each is the `copy` that the call makes.
#define SPECINF_WRAP_BLOCKING(name, parameters, arguments, ...) \
  SPECINF_WRAP_PTDS(name, parameters, arguments, blocking_copy(call, __VA_ARGS__))
#define SPECINF_WRAP_ASYNC(name, parameters, arguments, ...)               \
  SPECINF_WRAP_PTSZ(name, (SPECINF_LIST parameters, stream_handle stream), \
                    (SPECINF_LIST arguments, stream), enqueue_copy(call, stream, __VA_ARGS__))
#define SPECINF_WRAP_COPY(blocking_name, async_name, ...) \
  SPECINF_WRAP_BLOCKING(blocking_name, __VA_ARGS__);      \
  SPECINF_WRAP_ASYNC(async_name, __VA_ARGS__)

SPECINF_WRAP_COPY(cuMemcpy, cuMemcpyAsync, (device_pointer to, device_pointer from, size_t bytes),
                  (to, from, bytes), copy_of(to, from, bytes));
SPECINF_WRAP_COPY(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2,
                  (device_pointer to, const void* from, size_t bytes), (to, from, bytes),
                  {route::to_device, bytes});
SPECINF_WRAP_COPY(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2,
                  (void* to, device_pointer from, size_t bytes), (to, from, bytes),
                  {route::to_host, bytes});
SPECINF_WRAP_COPY(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2,
                  (device_pointer to, device_pointer from, size_t bytes), (to, from, bytes),
                  {route::within_device, bytes});
SPECINF_WRAP_COPY(cuMemcpyPeer, cuMemcpyPeerAsync,
                  (device_pointer to, context_handle to_context, device_pointer from,
                   context_handle from_context, size_t bytes),
                  (to, to_context, from, from_context, bytes), {route::between_devices, bytes});

SPECINF_WRAP_COPY(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, (const copy_2d* plan), (plan), copy_of(plan));
SPECINF_WRAP_BLOCKING(cuMemcpy2DUnaligned_v2, (const copy_2d* plan), (plan), copy_of(plan));
SPECINF_WRAP_COPY(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, (const copy_3d* plan), (plan), copy_of(plan));
SPECINF_WRAP_COPY(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, (const copy_3d* plan), (plan),
                  peer_copy_of(plan));

// To and from CUDA arrays.
SPECINF_WRAP_COPY(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2,
                  (void* to, size_t offset, const void* from, size_t bytes),
                  (to, offset, from, bytes), {route::to_device, bytes});
SPECINF_WRAP_COPY(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2,
                  (void* to, void* from, size_t offset, size_t bytes), (to, from, offset, bytes),
                  {route::to_host, bytes});
SPECINF_WRAP_BLOCKING(cuMemcpyDtoA_v2, (void* to, size_t offset, device_pointer from, size_t bytes),
                      (to, offset, from, bytes), {route::within_device, bytes});
SPECINF_WRAP_BLOCKING(cuMemcpyAtoD_v2, (device_pointer to, void* from, size_t offset, size_t bytes),
                      (to, from, offset, bytes), {route::within_device, bytes});
SPECINF_WRAP_BLOCKING(cuMemcpyAtoA_v2,
                      (void* to, size_t to_offset, void* from, size_t from_offset, size_t bytes),
                      (to, to_offset, from, from_offset, bytes), {route::within_device, bytes});

SPECINF_WRAP_ASYNC(cuMemcpyWithAttributesAsync,
                   (device_pointer to, device_pointer from, size_t bytes, void* attributes),
                   (to, from, bytes, attributes), copy_of(to, from, bytes));
SPECINF_WRAP_ASYNC(cuMemcpyBatchAsync,
                   (device_pointer * to, device_pointer* from, size_t* sizes, size_t count,
                    void* attributes, size_t* starts, size_t attribute_count, size_t* culprit),
                   (to, from, sizes, count, attributes, starts, attribute_count, culprit),
                   batch_of(to, from, sizes, count));
SPECINF_WRAP_ASYNC(cuMemcpyBatchAsync_v2,
                   (device_pointer * to, device_pointer* from, size_t* sizes, size_t count,
                    void* attributes, size_t* starts, size_t attribute_count),
                   (to, from, sizes, count, attributes, starts, attribute_count),
                   batch_of(to, from, sizes, count));

// We do not look into these: they count as compute, which is safe for both roles.
SPECINF_WRAP_ASYNC(cuMemcpy3DWithAttributesAsync, (void* plan, unsigned long long flags),
                   (plan, flags), copy{});
SPECINF_WRAP_ASYNC(cuMemcpy3DBatchAsync,
                   (size_t count, void* plans, size_t* culprit, unsigned long long flags),
                   (count, plans, culprit, flags), copy{});
SPECINF_WRAP_ASYNC(cuMemcpy3DBatchAsync_v2, (size_t count, void* plans, unsigned long long flags),
                   (count, plans, flags), copy{});
SPECINF_WRAP_ASYNC(cuMemBatchDecompressAsync,
                   (void* plans, size_t count, unsigned flags, size_t* culprit),
                   (plans, count, flags, culprit), copy{});

SPECINF_WRAP_ASYNC(cuMemPrefetchAsync, (device_pointer start, size_t bytes, device_ordinal to),
                   (start, bytes, to), {route::to_device, bytes});
SPECINF_WRAP_ASYNC(cuMemPrefetchAsync_v2,
                   (device_pointer start, size_t bytes, memory_location to, unsigned flags),
                   (start, bytes, to, flags), {route::to_device, bytes});
#define SPECINF_WRAP_PREFETCH_BATCH(name)                                                  \
  SPECINF_WRAP_ASYNC(name,                                                                 \
                     (device_pointer * starts, size_t * sizes, size_t count, void* places, \
                      size_t* firsts, size_t place_count, unsigned long long flags),       \
                     (starts, sizes, count, places, firsts, place_count, flags),           \
                     {route::to_device, total_of(sizes, count)})
SPECINF_WRAP_PREFETCH_BATCH(cuMemPrefetchBatchAsync);
SPECINF_WRAP_PREFETCH_BATCH(cuMemDiscardAndPrefetchBatchAsync);

#define SPECINF_WRAP_FILLS(bits, word)                                                          \
  SPECINF_WRAP_COPY(cuMemsetD##bits##_v2, cuMemsetD##bits##Async,                               \
                    (device_pointer to, word value, size_t count), (to, value, count),          \
                    {route::within_device, count * sizeof value});                              \
  SPECINF_WRAP_COPY(cuMemsetD2D##bits##_v2, cuMemsetD2D##bits##Async,                           \
                    (device_pointer to, size_t pitch, word value, size_t width, size_t height), \
                    (to, pitch, value, width, height),                                          \
                    {route::within_device, width * height * sizeof value})
SPECINF_WRAP_FILLS(8, std::uint8_t);
SPECINF_WRAP_FILLS(16, std::uint16_t);
SPECINF_WRAP_FILLS(32, std::uint32_t);

}  // namespace specinf::cuda
