#include <array>

#include "unit/driver/fixture.hpp"

namespace specinf {
namespace {

class driver_capture : public on_test_driver {
 protected:
  void begin(CUstream stream, CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL) {
    OK(cuStreamBeginCapture(stream, mode));
  }

  CUresult end(CUstream stream) { return cuStreamEndCapture(stream, &graph); }

  void capture_chain(std::initializer_list<duration> lengths) {
    begin(apart);
    for (const duration length : lengths) OK(launch(apart, length));
    OK(end(apart));
  }

  float milliseconds_of(CUgraphExec launched) {
    hold(apart);
    CUevent start = mark(apart);
    EXPECT_EQ(cuGraphLaunch(launched, apart), CUDA_SUCCESS);
    return milliseconds_between(start, mark(apart));
  }

  CUresult allocate_on_another_thread(CUstreamCaptureMode mode) {
    return std::async(std::launch::async,
                      [&] {
                        CUdeviceptr memory = 0;
                        cuCtxSetCurrent(context);
                        cuThreadExchangeStreamCaptureMode(&mode);
                        return cuMemAlloc(&memory, 1);
                      })
        .get();
  }

  static CUstreamCaptureStatus status_of(CUstream stream) {
    CUstreamCaptureStatus status{};
    EXPECT_EQ(cuStreamIsCapturing(stream, &status), CUDA_SUCCESS);
    return status;
  }

  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
};

TEST_F(driver_capture, a_captured_launch_runs_nothing) {
  capture_chain({30min});
  OK(cuStreamQuery(apart));
}

TEST_F(driver_capture, a_stream_joins_by_an_event_and_its_branch_runs_alongside) {
  begin(apart);
  OK(cuStreamWaitEvent(blocking, mark(apart), 0));
  EXPECT_EQ(status_of(blocking), CU_STREAM_CAPTURE_STATUS_ACTIVE);
  OK(launch(blocking, 5ms));
  OK(launch(apart, 3ms));
  OK(cuStreamWaitEvent(apart, mark(blocking), 0));
  OK(launch(apart, 1ms));
  OK(end(apart));
  EXPECT_EQ(status_of(blocking), CU_STREAM_CAPTURE_STATUS_NONE);
  OK(cuGraphInstantiate(&executable, graph, 0));
  EXPECT_FLOAT_EQ(milliseconds_of(executable), 6);
}

TEST_F(driver_capture, a_branch_must_be_joined_and_the_first_stream_must_end_it) {
  begin(apart);
  OK(cuStreamWaitEvent(blocking, mark(apart), 0));
  OK(launch(blocking, 1us));
  EXPECT_EQ(end(apart), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  begin(apart);
  OK(cuStreamWaitEvent(blocking, mark(apart), 0));
  EXPECT_EQ(end(blocking), CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  EXPECT_EQ(end(apart), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(driver_capture, forbidden_calls_invalidate_it) {
  struct row {
    const char* why;
    std::function<CUresult()> call;
    CUresult error;
  };
  CUevent outside = mark(apart);
  const std::array<row, 6> rows{{
      {"waiting for the stream", [&] { return cuStreamSynchronize(blocking); },
       CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {"waiting for the context", [] { return cuCtxSynchronize(); },
       CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {"using the legacy stream", [&] { return launch(nullptr, 1us); },
       CUDA_ERROR_STREAM_CAPTURE_IMPLICIT},
      {"querying a captured event", [&] { return cuEventQuery(mark(blocking)); },
       CUDA_ERROR_CAPTURED_EVENT},
      {"querying any event", [&] { return cuEventQuery(outside); },
       CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {"waiting for work outside", [&] { return cuStreamWaitEvent(blocking, outside, 0); },
       CUDA_ERROR_STREAM_CAPTURE_ISOLATION},
  }};
  for (const row& each : rows) {
    SCOPED_TRACE(each.why);
    begin(blocking);
    EXPECT_EQ(each.call(), each.error);
    EXPECT_EQ(status_of(blocking), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    EXPECT_EQ(end(blocking), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
}

TEST_F(driver_capture, asking_the_legacy_stream_fails_without_harm) {
  CUstreamCaptureStatus status{};
  begin(blocking);
  EXPECT_EQ(cuStreamIsCapturing(nullptr, &status), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  OK(end(blocking));
}

TEST_F(driver_capture, only_a_global_capture_binds_other_threads_unless_they_relax) {
  begin(apart, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  OK(allocate_on_another_thread(CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(end(apart));
  begin(apart);
  OK(allocate_on_another_thread(CU_STREAM_CAPTURE_MODE_RELAXED));
  EXPECT_EQ(allocate_on_another_thread(CU_STREAM_CAPTURE_MODE_GLOBAL),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(end(apart), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(driver_capture, a_child_graph_can_be_walked_and_runs) {
  capture_chain({2ms});
  CUgraph parent = nullptr;
  CUgraphNode node = nullptr;
  OK(cuGraphCreate(&parent, 0));
  OK(cuGraphAddChildGraphNode(&node, parent, nullptr, 0, graph));
  OK(cuGraphDestroy(graph));
  OK(cuGraphChildGraphNodeGetGraph(node, &graph));
  std::size_t count = 1;
  CUDA_KERNEL_NODE_PARAMS kernel{};
  OK(cuGraphGetNodes(graph, &node, &count));
  OK(cuGraphKernelNodeGetParams(node, &kernel));
  EXPECT_EQ(kernel.func, spin);
  OK(cuGraphInstantiate(&executable, parent, 0));
  EXPECT_FLOAT_EQ(milliseconds_of(executable), 2);
}

TEST_F(driver_capture, an_update_may_change_parameters_but_not_the_topology) {
  CUgraphExecUpdateResultInfo info{};
  capture_chain({1ms, 1ms});
  OK(cuGraphInstantiate(&executable, graph, 0));
  capture_chain({1ms, 3ms});
  OK(cuGraphExecUpdate(executable, graph, &info));
  capture_chain({1ms});
  EXPECT_EQ(cuGraphExecUpdate(executable, graph, &info), CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  EXPECT_EQ(info.result, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
  EXPECT_FLOAT_EQ(milliseconds_of(executable), 4);
}

}  // namespace
}  // namespace specinf
