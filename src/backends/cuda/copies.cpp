#include "backends/cuda/copies.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "backends/cuda/driver.hpp"

namespace specinf::cuda {
namespace {

/// A shorter transfer is over in tens of microseconds: not worth markers, or a place in a window.
constexpr std::size_t sizeable = 1 << 20;
/// However short it is, a copy takes about as long as this many bytes would.
constexpr std::size_t least_charged = 32 << 10;

constexpr std::array<std::string_view, 4> labels{"copy or fill within the GPU", "copy to the GPU",
                                                 "copy to the host", "copy between GPUs"};

constexpr device_ordinal on_host = -1;
constexpr device_ordinal own_device = -2;

device_ordinal place_of(device_pointer address) noexcept {
  memory_type type = memory_type::host;
  device_ordinal device = 0;
  std::array<int, 2> wanted{pointer_memory_type, pointer_device_ordinal};
  std::array<void*, 2> answers{&type, &device};
  const result outcome =
      driver.cuPointerGetAttributes(wanted.size(), wanted.data(), answers.data(), address);
  return ok(outcome) && type == memory_type::device ? device : on_host;
}

template <typename copy_end>
device_ordinal place_of_end(const copy_end& end) noexcept {
  if (end.type == memory_type::unified) return place_of(end.device);
  return end.type == memory_type::host ? on_host : own_device;
}

route route_between(device_ordinal to, device_ordinal from) noexcept {
  if (from == on_host) return route::to_device;
  if (to == on_host) return route::to_host;
  const bool same = to == from || to == own_device || from == own_device;
  return same ? route::within_device : route::between_devices;
}

template <typename copy_plan>
route route_of(const copy_plan& plan) noexcept {
  return route_between(place_of_end(plan.to), place_of_end(plan.from));
}

bool is_negligible(const visit& call, copy moved) noexcept {
  if (moved.way == route::within_device || moved.bytes >= sizeable) return false;
  if (call.in_trainer()) return true;
  // Short copies add up, as when a cache is swapped block by block.
  std::size_t& unheld = call.unheld_bytes();
  unheld += std::max(moved.bytes, least_charged);
  if (unheld < sizeable) return true;
  unheld = 0;
  return false;
}

}  // namespace

copy copy_of(device_pointer to, device_pointer from, std::size_t bytes) noexcept {
  return {route_between(place_of(to), place_of(from)), bytes};
}

copy copy_of(const copy_2d* plan) noexcept {
  return plan != nullptr ? copy{route_of(*plan), plan->width * plan->height} : copy{};
}

copy copy_of(const copy_3d* plan) noexcept {
  return plan != nullptr ? copy{route_of(*plan), plan->width * plan->height * plan->depth} : copy{};
}

copy peer_copy_of(const copy_3d* plan) noexcept {
  return {route::between_devices, copy_of(plan).bytes};
}

copy batch_of(const device_pointer* to, const device_pointer* from, const std::size_t* sizes,
              std::size_t count) noexcept {
  if (to == nullptr || from == nullptr || count == 0) return {};
  return copy_of(*to, *from, total_of(sizes, count));
}

std::size_t total_of(const std::size_t* sizes, std::size_t count) noexcept {
  return sizes != nullptr ? std::accumulate(sizes, sizes + count, std::size_t{0}) : 0;
}

result enqueue_copy(const visit& call, stream_handle stream, copy moved) {
  if (is_negligible(call, moved)) return call();
  const bool within = moved.way == route::within_device;
  const auto way = static_cast<std::size_t>(moved.way);
  const std::uint64_t name = mixed(0, way);
  // Sizes within a factor of two take about as long, so one is a first guess for the others.
  const std::uint64_t family = mixed(name, std::bit_width(moved.bytes));
  return call.enqueue(
      stream, {.logged = {.kind = within ? work_kind::compute : work_kind::wait, .name = name},
               .is_transfer = !within,
               .key = {.exact = mixed(family, moved.bytes), .family = family},
               .label = labels[way]});
}

result blocking_copy(const visit& call, copy moved) {
  // Only a copy to the host is sure to have waited for the stream.
  const bool proves = call.in_trainer() && moved.way == route::to_host && moved.bytes > 0;
  const checkpoint awaited = checkpoint::of(proves ? call.lane_of(nullptr, false).found : nullptr);
  const result outcome = enqueue_copy(call, nullptr, moved);
  if (ok(outcome)) awaited.reached();
  return outcome;
}

}  // namespace specinf::cuda
