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

/// False if a part could not be seen.
bool add_nodes(code& sum, graph_handle graph, std::vector<graph_handle>& children,
               code_table& kernels) {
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
    } else if (type == node_type::child_graph) {
      if (!ok(driver.cuGraphChildGraphNodeGetGraph(node, &children.emplace_back()))) return false;
    }
  }
  return seen;
}

}  // namespace

code walk_graph(graph_handle graph, code_table& kernels) noexcept {
  code sum = unknown_graph;
  sum.computes = false;
  try {
    for (std::vector<graph_handle> left{graph}; !left.empty();) {
      const graph_handle next = left.back();
      left.pop_back();
      if (next == nullptr || !add_nodes(sum, next, left, kernels)) sum.computes = true;
    }
  } catch (const std::bad_alloc&) {
    return unknown_graph;
  }
  if (!sum.communicates) sum.computes = true;  // Copies and fills alone are work too.
  return sum;
}

}  // namespace specinf::cuda
