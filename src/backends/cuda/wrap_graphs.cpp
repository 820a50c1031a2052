// Capturing, and the life of executable graphs.

#include "backends/cuda/wrapper.hpp"

namespace specinf::cuda {
namespace {

result begin_capture(const visit& call) { return call.shared().captures.begin(call.forward()); }

result end_capture(const visit& call, stream_handle stream) {
  return call.shared().captures.end(call.forward(), call.normalised(stream));
}

/// For a call that makes `*executable` run what `source` holds. Its allocations count from now,
/// since a launch that is refused could not be tried again with less.
result instantiate(const visit& call, const executable_handle* executable, graph_handle source,
                   byte_count counted = 0) {
  memory_book& book = call.shared().memory;
  const graph_contents contents = walk_graph(source, call.shared().codes);
  memory_account* const on =
      contents.memory > 0 ? book.account_of(contents.device) : book.current_account();
  const auto [outcome, charge] =
      book.obtain(on, less(contents.memory, counted), call.forward(), true);
  if (!ok(outcome)) return outcome;
  call.shared().codes.set_graph(*executable, contents.runs);
  if (contents.memory <= counted || charge == nullptr) return outcome;
  const memory_name name{memory_kind::graph, number_of(*executable)};
  book.with_ledger([&](memory_ledger& ledger) { return ledger.take(name); });
  charge->resize(contents.memory);
  book.keep(name, {charge});
  book.add_graph_memory(contents.device);
  book.recount();
  return outcome;
}

result update(const visit& call, executable_handle executable, graph_handle source) {
  const byte_count counted = call.shared().memory.with_ledger([&](memory_ledger& ledger) {
    const charge_ptr charge = ledger.find({memory_kind::graph, number_of(executable)});
    return charge != nullptr ? charge->size() : 0;
  });
  return instantiate(call, &executable, source, counted);
}

result destroy_graph(const visit& call, executable_handle executable) {
  call.shared().codes.forget_graph(executable);
  memory_book& book = call.shared().memory;
  const result outcome = book.release({memory_kind::graph, number_of(executable)}, call.forward());
  book.recount();
  return outcome;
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
             (executable, source, culprit, why), update(call, executable, source));
SPECINF_WRAP(cuGraphExecUpdate_v2, (executable_handle executable, graph_handle source, void* why),
             (executable, source, why), update(call, executable, source));
SPECINF_WRAP(cuGraphExecDestroy, (executable_handle executable), (executable),
             destroy_graph(call, executable));

}  // namespace specinf::cuda
