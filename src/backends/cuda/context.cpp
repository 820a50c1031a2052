#include "backends/cuda/context.hpp"

#include <algorithm>

#include "backends/cuda/driver.hpp"
#include "backends/cuda/self_test.hpp"

namespace specinf::cuda {
namespace {

/// Only while the primary context is active, since retaining it would otherwise create it.
bool is_primary(context_handle handle, device_ordinal device) noexcept {
  unsigned flags = 0;
  int active = 0;
  context_handle primary = nullptr;
  if (!ok(driver.cuDevicePrimaryCtxGetState(device, &flags, &active)) || active == 0 ||
      !ok(driver.cuDevicePrimaryCtxRetain(&primary, device))) {
    return false;
  }
  driver.cuDevicePrimaryCtxRelease_v2(device);
  return primary == handle;
}

}  // namespace

result describe_context(context_handle handle, context_facts& facts) noexcept {
  const context_scope current{handle};
  device_ordinal ordinal = 0;
  device_uuid uuid{};
  result outcome = driver.cuCtxGetDevice(&ordinal);
  if (ok(outcome)) outcome = driver.cuDeviceGetUuid_v2(&uuid, ordinal);
  if (!ok(outcome)) return outcome;
  int mps = 0;
  const bool under_mps =
      ok(driver.cuDeviceGetAttribute(&mps, attribute_mps_enabled, ordinal)) && mps != 0;
  facts = {handle, {device_id::gpu(uuid.data()), ordinal, under_mps}, is_primary(handle, ordinal)};
  return outcome;
}

result context_of(stream_handle stream, context_handle& handle) noexcept {
  void* green = nullptr;
  result outcome{};
  if (is_default(stream)) {
    outcome = driver.cuCtxGetCurrent(&handle);
  } else if (driver.cuStreamGetCtx_v2.exists()) {
    outcome = driver.cuStreamGetCtx_v2(stream, &handle, &green);
  } else {
    outcome = driver.cuStreamGetCtx(stream, &handle);
  }
  if (ok(outcome) && green != nullptr) outcome = driver.cuCtxFromGreenCtx(&handle, green);
  return ok(outcome) && handle == nullptr ? result::invalid_context : outcome;
}

void context::prepare() noexcept {
  const std::lock_guard held{preparing_};
  if (prepared_.exchange(true) || owner_.has_given_up()) return;
  if (!driver.cuFuncGetName.exists()) {
    owner_.remark(
        "the driver is older than CUDA 12.3 and names no kernels: communication counts "
        "as compute");
  }
  if (!owner_.needs_markers()) return;
  if (const auto failed = prepare_and_test(*page_, owner_.needs_timing())) owner_.give_up(*failed);
}

void context::begin(const context_facts& facts) noexcept {
  facts_ = facts;
  page_->context = facts.handle;
  prepared_ = false;
}

void context::end() noexcept {
  facts_ = {};
  spare_.clear();
  for (const auto& each : lanes_) {
    if (each->context_ended()) put_back(*each);
  }
}

lane* context::take_lane(stream_handle stream) {
  const auto drained = std::find_if(spare_.begin(), spare_.end(),
                                    [&](lane* each) { return each->try_follow(stream); });
  if (drained != spare_.end()) {
    lane* const taken = *drained;
    spare_.erase(drained);
    return taken;
  }
  const std::size_t word = lanes_.size() + 1;  // The start-up test has word 0.
  if (word == marker_page::word_count) return nullptr;
  lanes_.reserve(marker_page::word_count);
  spare_.reserve(marker_page::word_count);
  stream_marker marker{*page_, word};
  marker.follow(stream);
  std::unique_ptr<lane> made = owner_.make_lane(marker);
  return made != nullptr ? lanes_.emplace_back(std::move(made)).get() : nullptr;
}

}  // namespace specinf::cuda
