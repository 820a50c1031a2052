#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <thread>

#include "unit/driver/fixture.hpp"

extern "C" CUresult cuStreamGetId_ptsz(CUstream, unsigned long long*);

namespace specinf {
namespace {

using driver_api = on_test_driver;

TEST_F(driver_api, kernels_of_a_stream_run_in_turn_for_their_parameter) {
  hold(apart);
  CUevent start = mark(apart);
  OK(launch(apart, 3ms));
  OK(launch(apart, 4ms));
  CUevent end = mark(apart);
  EXPECT_EQ(cuEventQuery(end), CUDA_ERROR_NOT_READY);
  EXPECT_FLOAT_EQ(milliseconds_between(start, end), 7);
}

TEST_F(driver_api, the_legacy_stream_orders_against_blocking_streams_only) {
  hold(nullptr);
  for (CUstream stream : {blocking, apart, CU_STREAM_PER_THREAD}) OK(launch(stream, 1us));
  OK(cuStreamSynchronize(apart));
  EXPECT_EQ(cuStreamQuery(blocking), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(cuStreamQuery(CU_STREAM_PER_THREAD), CUDA_ERROR_NOT_READY);
}

TEST_F(driver_api, the_legacy_stream_waits_for_a_blocking_stream) {
  hold(blocking);
  EXPECT_EQ(cuEventQuery(mark(nullptr)), CUDA_ERROR_NOT_READY);
}

TEST_F(driver_api, each_thread_has_a_default_stream_of_its_own) {
  std::array<unsigned long long, 4> ids{};
  OK(cuStreamGetId(nullptr, &ids[0]));
  OK(cuStreamGetId_ptsz(nullptr, &ids[1]));
  OK(cuStreamGetId(CU_STREAM_PER_THREAD, &ids[2]));
  std::thread{[&] {
    EXPECT_EQ(cuStreamGetId_ptsz(nullptr, &ids[3]), CUDA_ERROR_INVALID_CONTEXT);
    OK(cuCtxSetCurrent(context));
    OK(cuStreamGetId_ptsz(nullptr, &ids[3]));
  }}.join();
  EXPECT_NE(ids[0], ids[1]);
  EXPECT_EQ(ids[1], ids[2]);
  EXPECT_NE(ids[1], ids[3]);
}

TEST_F(driver_api, a_wait_binds_to_the_record_before_it) {
  hold(blocking);
  CUevent start = mark(blocking);
  OK(launch(blocking, 2ms));
  CUevent reused = mark(blocking);
  OK(cuStreamWaitEvent(apart, reused, 0));
  OK(launch(blocking, 5ms));
  OK(cuEventRecord(reused, blocking));
  EXPECT_FLOAT_EQ(milliseconds_between(start, mark(apart)), 2);
}

TEST_F(driver_api, a_stream_waits_for_an_event_of_another_device) {
  const auto start = std::chrono::steady_clock::now();
  OK(launch(apart, 20ms));
  CUevent first_device = mark(apart);
  CUcontext second = nullptr;
  OK(cuCtxCreate(&second, nullptr, 0, 1));
  OK(cuStreamWaitEvent(nullptr, first_device, 0));
  OK(cuCtxSynchronize());
  EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);
  OK(cuCtxDestroy(second));
}

TEST_F(driver_api, a_marker_lands_after_the_kernel_with_no_call_by_its_reader) {
  static std::atomic<cuuint32_t> word;
  word = 0;
  CUdeviceptr address = 0;
  EXPECT_EQ(cuStreamWriteValue32(apart, reinterpret_cast<CUdeviceptr>(&word), 7, 0),
            CUDA_ERROR_INVALID_VALUE);
  OK(cuMemHostRegister(&word, sizeof word, CU_MEMHOSTREGISTER_DEVICEMAP));
  OK(cuMemHostGetDevicePointer(&address, &word, 0));
  const auto start = std::chrono::steady_clock::now();
  OK(launch(apart, 20ms));
  OK(cuStreamWriteValue32(apart, address, 7, 0));
  while (word == 0 && std::chrono::steady_clock::now() < start + 60s) usleep(100);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);
  EXPECT_EQ(word, 7);
}

TEST_F(driver_api, the_host_runs_ahead_until_the_queue_is_full) {
  hold(apart);
  for (int queued = 1; queued < queue_depth; ++queued) OK(launch(apart, 1us));
  auto one_more = std::async(std::launch::async, [&] { return launch(apart, 1us); });
  EXPECT_EQ(one_more.wait_for(50ms), std::future_status::timeout);
  release();
  OK(one_more.get());
}

TEST_F(driver_api, each_kind_of_handle_has_its_own_name_call_and_both_launch) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  const char* name = nullptr;
  OK(cuLibraryLoadData(&library, ".visible .entry gemm(.param .u64 ns) { ret; }", nullptr, nullptr,
                       0, nullptr, nullptr, 0));
  EXPECT_EQ(cuLibraryGetKernel(&kernel, library, "other"), CUDA_ERROR_NOT_FOUND);
  OK(cuLibraryGetKernel(&kernel, library, "gemm"));
  const auto disguised = reinterpret_cast<CUfunction>(kernel);
  EXPECT_EQ(cuFuncGetName(&name, disguised), CUDA_ERROR_INVALID_HANDLE);
  OK(cuKernelGetName(&name, kernel));
  EXPECT_STREQ(name, "gemm");
  OK(cuFuncGetName(&name, spin));
  EXPECT_STREQ(name, "spin");
  OK(launch(apart, 1us, disguised));
  OK(cuLibraryUnload(library));
  EXPECT_EQ(launch(apart, 1us, disguised), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(driver_api, copies_and_fills_move_data_in_stream_order_and_take_time) {
  constexpr std::size_t size = 1'000'000;
  std::string sent(size, 'a');
  std::string received(size, '?');
  CUdeviceptr memory = 0;
  OK(cuMemAlloc(&memory, size));
  hold(blocking);
  CUevent start = mark(blocking);
  OK(cuMemcpyHtoDAsync(memory, sent.data(), size, blocking));
  CUevent end = mark(blocking);
  sent[1] = 'x';
  OK(cuMemsetD8Async(memory, 'b', 1, blocking));
  EXPECT_FLOAT_EQ(milliseconds_between(start, end), 0.102F);
  OK(cuMemcpyDtoH(received.data(), memory, size));
  EXPECT_TRUE(received == "b" + std::string(size - 1, 'a'));
  EXPECT_EQ(cuMemcpyDtoH(received.data(), memory + 1, size), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(driver_api, a_pointer_says_where_it_lies) {
  const auto type_of = [](CUdeviceptr address) {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 99;
    void* value = &type;
    EXPECT_EQ(cuPointerGetAttributes(1, &attribute, &value, address), CUDA_SUCCESS);
    return type;
  };
  CUdeviceptr memory = 0;
  OK(cuMemAlloc(&memory, 10));
  EXPECT_EQ(type_of(memory + 9), CU_MEMORYTYPE_DEVICE);
  EXPECT_EQ(type_of(memory + 10), 0);
}

TEST_F(driver_api, memory_runs_out_and_comes_back) {
  std::size_t free = 0;
  std::size_t total = 0;
  CUdeviceptr most = 0;
  CUdeviceptr more = 0;
  OK(cuMemGetInfo(&free, &total));
  OK(cuMemAlloc(&most, total - 100));
  OK(cuMemGetInfo(&free, &total));
  EXPECT_EQ(free, 100);
  EXPECT_EQ(cuMemAlloc(&more, 101), CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemFree(most));
  OK(cuMemAlloc(&more, 101));
}

TEST_F(driver_api, a_forked_child_cannot_use_the_driver_and_leaves_the_parent_alone) {
  hold(apart);
  const pid_t child = fork();
  if (child == 0) {
    const bool refused =
        launch(apart, 1us) == CUDA_ERROR_NOT_INITIALIZED && cuInit(0) == CUDA_ERROR_NOT_INITIALIZED;
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  release();
  OK(cuStreamSynchronize(apart));
}

}  // namespace
}  // namespace specinf
