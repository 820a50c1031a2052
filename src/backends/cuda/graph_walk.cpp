#include <algorithm>
#include <vector>

#include "backends/cuda/code_table.hpp"
#include "backends/cuda/driver.hpp"

namespace specinf::cuda {
namespace {

/// Sums the hashes, since the driver lists nodes in no fixed order.
bool add_kernel(code& sum, node_handle node, code_table& kernels) noexcept {
  kernel_node launch{};
  if (!ok(driver.cuGraphKernelNodeGetParams_v2(node, &launch))) return false;
  const code kernel = kernels.kernel(launch.function != nullptr ? launch.function : launch.kernel);
  sum.name += kernel.name;
  sum.shape += mixed(kernel.name, shape_hash(launch.shape));
  sum.blocks += blocks_of(launch.shape);
  sum.computes |= kernel.computes;
  sum.communicates |= kernel.communicates;
  return true;
}

/// Allocations whose lives do not overlap may have the same addresses, and then share memory.
std::uint64_t bytes_covered(std::vector<allocation_node>& allocations) noexcept {
  std::ranges::sort(allocations, {}, &allocation_node::address);
  std::uint64_t covered = 0;
  device_pointer reached = 0;
  for (const allocation_node& each : allocations) {
    const device_pointer start = std::max(reached, each.address);
    reached = std::max<device_pointer>(start, each.address + each.size);
    covered += reached - start;
  }
  return covered;
}

/// False if a part could not be seen.
bool add_nodes(code& sum, graph_handle graph, std::vector<graph_handle>& children,
               std::vector<allocation_node>& allocations, code_table& kernels) {
  std::size_t count = 0;
  if (!ok(driver.cuGraphGetNodes(graph, nullptr, &count))) return false;
  std::vector<node_handle> nodes(count);
  if (count > 0 && !ok(driver.cuGraphGetNodes(graph, nodes.data(), &count))) return false;
  bool seen = true;
  for (const node_handle node : nodes) {
    node_type type{};
    if (!ok(driver.cuGraphNodeGetType(node, &type)) || type == node_type::conditional) {
      seen = false;
    } else if (type == node_type::kernel) {
      seen &= add_kernel(sum, node, kernels);
    } else if (type == node_type::allocation) {
      allocation_node found{};
      if (ok(driver.cuGraphMemAllocNodeGetParams(node, &found)) &&
          found.pool.location.type == location_device) {
        allocations.push_back(found);
      }
    } else if (type == node_type::child_graph) {
      if (!ok(driver.cuGraphChildGraphNodeGetGraph(node, &children.emplace_back()))) return false;
    }
  }
  return seen;
}

}  // namespace

graph_contents walk_graph(graph_handle graph, code_table& kernels) noexcept {
  code sum = unknown_graph;
  sum.computes = false;
  std::vector<allocation_node> allocations;
  try {
    for (std::vector<graph_handle> left{graph}; !left.empty();) {
      const graph_handle next = left.back();
      left.pop_back();
      if (next == nullptr || !add_nodes(sum, next, left, allocations, kernels)) sum.computes = true;
    }
  } catch (const std::bad_alloc&) {
    return {unknown_graph};
  }
  if (!sum.communicates) sum.computes = true;  // Copies and fills alone are work too.
  if (allocations.empty()) return {sum};
  return {sum, bytes_covered(allocations), allocations.back().pool.location.id};
}

}  // namespace specinf::cuda
