// Capturing, and the life of executable graphs.

#include "backends/cuda/wrapper.hpp"

namespace specinf::cuda {
namespace {

result begin_capture(const visit& call) { return call.shared().captures.begin(call.forward()); }

result end_capture(const visit& call, stream_handle stream) {
  return call.shared().captures.end(call.forward(), call.normalised(stream));
}

/// For a call that makes `*executable` run what `source` holds.
result instantiate(const visit& call, const executable_handle* executable, graph_handle source) {
  const result outcome = call();
  code_table& codes = call.shared().codes;
  if (ok(outcome)) codes.set_graph(*executable, walk_graph(source, codes));
  return outcome;
}

result destroy_graph(const visit& call, executable_handle executable) {
  call.shared().codes.forget_graph(executable);
  return call();
}

}  // namespace

SPECINF_WRAP_PTSZ(cuStreamBeginCapture, (stream_handle stream), (stream), begin_capture(call));
SPECINF_WRAP_PTSZ(cuStreamBeginCapture_v2, (stream_handle stream, int mode), (stream, mode),
                  begin_capture(call));
SPECINF_WRAP_PTSZ(cuStreamBeginCaptureToGraph,
                  (stream_handle stream, graph_handle graph, const node_handle* after,
                   const void* edges, std::size_t count, int mode),
                  (stream, graph, after, edges, count, mode), begin_capture(call));
SPECINF_WRAP_PTSZ(cuStreamBeginRecaptureToGraph,
                  (stream_handle stream, int mode, graph_handle graph, void* callback, void* data),
                  (stream, mode, graph, callback, data), begin_capture(call));
SPECINF_WRAP_PTSZ(cuStreamBeginCaptureToCig, (stream_handle stream, void* parameters),
                  (stream, parameters), begin_capture(call));
SPECINF_WRAP_PTSZ(cuStreamEndCapture, (stream_handle stream, graph_handle* graph), (stream, graph),
                  end_capture(call, stream));
SPECINF_WRAP_PTSZ(cuStreamEndCaptureToCig, (stream_handle stream), (stream),
                  end_capture(call, stream));

#define SPECINF_WRAP_LOGGING_INSTANTIATE(name)                                                   \
  SPECINF_WRAP(name,                                                                             \
               (executable_handle * made, graph_handle source, node_handle * culprit, char* log, \
                std::size_t room),                                                               \
               (made, source, culprit, log, room), instantiate(call, made, source))
SPECINF_WRAP_LOGGING_INSTANTIATE(cuGraphInstantiate);
SPECINF_WRAP_LOGGING_INSTANTIATE(cuGraphInstantiate_v2);
SPECINF_WRAP(cuGraphInstantiateWithFlags,
             (executable_handle * made, graph_handle source, unsigned long long flags),
             (made, source, flags), instantiate(call, made, source));
SPECINF_WRAP_PTSZ(cuGraphInstantiateWithParams,
                  (executable_handle * made, graph_handle source, void* parameters),
                  (made, source, parameters), instantiate(call, made, source));
SPECINF_WRAP(cuGraphExecUpdate,
             (executable_handle executable, graph_handle source, node_handle* culprit, int* why),
             (executable, source, culprit, why), instantiate(call, &executable, source));
SPECINF_WRAP(cuGraphExecUpdate_v2, (executable_handle executable, graph_handle source, void* why),
             (executable, source, why), instantiate(call, &executable, source));
SPECINF_WRAP(cuGraphExecDestroy, (executable_handle executable), (executable),
             destroy_graph(call, executable));

}  // namespace specinf::cuda
