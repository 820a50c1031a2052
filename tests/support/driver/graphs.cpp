#include <algorithm>
#include <span>

#include "support/driver/entry.hpp"

namespace specinf::test_driver {
namespace {

node& node_of(CUgraphNode handle, std::optional<CUgraphNodeType> type = {}) {
  node& found = out(reinterpret_cast<node*>(handle));
  require(!type || found.type == *type);
  return found;
}

std::shared_ptr<graph> clone(const graph& original) {
  auto copy = std::make_shared<graph>(original);
  for (node& each : copy->nodes) {
    if (each.child) each.child = clone(*each.child);
  }
  return copy;
}

node child_node(const graph& child) {
  return {.type = CU_GRAPH_NODE_TYPE_GRAPH, .child = clone(child)};
}

CUgraphNode add(CUgraph handle, const CUgraphNode* after, std::size_t count, node next) {
  auto& nodes = self().graphs[handle].nodes;
  require(after != nullptr || count == 0);
  for (const CUgraphNode earlier : std::span{after, count}) {
    const auto found = std::find_if(nodes.begin(), nodes.end(),
                                    [&](node& each) { return handle_of(each) == earlier; });
    require(found != nodes.end());
    next.after.push_back(found - nodes.begin());
  }
  return handle_of(nodes.emplace_back(std::move(next)));
}

void destroy(CUgraph handle) {
  for (const node& each : self().graphs[handle].nodes) {
    const CUgraph child = each.child ? self().graphs.of(*each.child) : nullptr;
    if (self().graphs.contains(child)) destroy(child);
  }
  self().graphs.remove(handle);
}

void list_nodes(graph& listed, CUgraphNode* handles, std::size_t& count) {
  for (std::size_t position = 0; handles != nullptr && position < count; ++position) {
    handles[position] =
        position < listed.nodes.size() ? handle_of(listed.nodes[position]) : nullptr;
  }
  count = handles == nullptr ? listed.nodes.size() : std::min(count, listed.nodes.size());
}

CUDA_KERNEL_NODE_PARAMS_v2 kernel_of(CUgraphNode handle) {
  node& found = node_of(handle, CU_GRAPH_NODE_TYPE_KERNEL);
  found.parameter = &found.what.length;
  found.kernel.kernelParams = &found.parameter;
  return found.kernel;
}

CUgraphExec instantiate(CUgraph handle) {
  return self().executables.add(clone(self().graphs[handle]));
}

CUgraphExecUpdateResult compare(const graph& before, const graph& after) {
  if (before.nodes.size() != after.nodes.size()) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  for (std::size_t position = 0; position < before.nodes.size(); ++position) {
    const node& was = before.nodes[position];
    const node& is = after.nodes[position];
    if (was.after != is.after) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    if (was.type != is.type) return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
    const auto inner = was.child ? compare(*was.child, *is.child) : CU_GRAPH_EXEC_UPDATE_SUCCESS;
    if (inner != CU_GRAPH_EXEC_UPDATE_SUCCESS) return inner;
  }
  return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

void update(CUgraphExec executable, CUgraph source, CUgraphExecUpdateResult& result) {
  result = compare(self().executables[executable], self().graphs[source]);
  require(result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  self().executables[executable] = *clone(self().graphs[source]);
}

/// Returns an operation that ends when all of the graph has.
operation_ptr run(const stream& target, const graph& launched,
                  const std::vector<operation_ptr>& earlier) {
  std::vector<operation_ptr> started;
  for (const node& each : launched.nodes) {
    std::vector<operation_ptr> after = each.after.empty() ? earlier : std::vector<operation_ptr>{};
    for (const std::size_t position : each.after) after.push_back(started[position]);
    started.push_back(each.child ? run(target, *each.child, after)
                                 : submit(target, each.what, std::move(after)));
  }
  started.insert(started.end(), earlier.begin(), earlier.end());
  return submit(target, {}, std::move(started));
}

void launch(CUgraphExec executable, stream& target) {
  if (target.capturing) return enqueue(target, child_node(self().executables[executable]));
  check_usable(target);
  back_allocations(self().executables[executable], target.owner->device);
  const std::vector<operation_ptr> earlier = enter(target);
  leave(target, run(target, self().executables[executable], earlier));
}

}  // namespace

#define PLACE CUgraphNode *added, CUgraph handle, const CUgraphNode *after, size_t count

ENTRY(cuGraphCreate, , 10000, (CUgraph * handle, unsigned),
      out(handle) = self().graphs.add(std::make_shared<graph>()));
ENTRY(cuGraphDestroy, , 10000, (CUgraph handle), destroy(handle));
ENTRY(cuGraphAddKernelNode, _v2, 12000, (PLACE, const CUDA_KERNEL_NODE_PARAMS_v2* kernel),
      out(added) = add(handle, after, count, kernel_node(out(kernel))));
ENTRY(cuGraphAddChildGraphNode, , 10000, (PLACE, CUgraph child),
      out(added) = add(handle, after, count, child_node(self().graphs[child])));
ENTRY(cuGraphAddEmptyNode, , 10000, (PLACE), out(added) = add(handle, after, count, {}));
ENTRY(cuGraphAddMemAllocNode, , 11040, (PLACE, CUDA_MEM_ALLOC_NODE_PARAMS* wanted),
      out(added) = add(handle, after, count, allocation_node(out(wanted))));

ENTRY(cuGraphMemAllocNodeGetParams, , 11040,
      (CUgraphNode handle, CUDA_MEM_ALLOC_NODE_PARAMS* found),
      out(found) = node_of(handle, CU_GRAPH_NODE_TYPE_MEM_ALLOC).allocation);
ENTRY(cuGraphGetNodes, , 10000, (CUgraph handle, CUgraphNode* nodes, size_t* count),
      list_nodes(self().graphs[handle], nodes, out(count)));
ENTRY(cuGraphNodeGetType, , 10000, (CUgraphNode handle, CUgraphNodeType* type),
      out(type) = node_of(handle).type);
ENTRY(cuGraphKernelNodeGetParams, _v2, 12000,
      (CUgraphNode handle, CUDA_KERNEL_NODE_PARAMS_v2* kernel), out(kernel) = kernel_of(handle));
ENTRY(cuGraphChildGraphNodeGetGraph, , 10000, (CUgraphNode handle, CUgraph* child),
      out(child) = self().graphs.add(node_of(handle, CU_GRAPH_NODE_TYPE_GRAPH).child));

ENTRY(cuGraphInstantiate, , 10000,
      (CUgraphExec * executable, CUgraph handle, CUgraphNode*, char*, size_t),
      out(executable) = instantiate(handle));
ENTRY(cuGraphInstantiate, _v2, 11000,
      (CUgraphExec * executable, CUgraph handle, CUgraphNode*, char*, size_t),
      out(executable) = instantiate(handle));
ENTRY(cuGraphInstantiateWithFlags, , 11040,
      (CUgraphExec * executable, CUgraph handle, unsigned long long),
      out(executable) = instantiate(handle));
STREAM_ENTRY(cuGraphInstantiateWithParams, , 12000,
             (CUgraphExec * executable, CUgraph handle, CUDA_GRAPH_INSTANTIATE_PARAMS* parameters),
             out(parameters).result_out = CUDA_GRAPH_INSTANTIATE_ERROR,
             out(executable) = instantiate(handle),
             parameters->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS);
ENTRY(cuGraphExecUpdate, , 10020,
      (CUgraphExec executable, CUgraph source, CUgraphNode*, CUgraphExecUpdateResult* result),
      update(executable, source, out(result)));
ENTRY(cuGraphExecUpdate, _v2, 12000,
      (CUgraphExec executable, CUgraph source, CUgraphExecUpdateResultInfo* info), out(info) = {},
      update(executable, source, info->result));
ENTRY(cuGraphExecDestroy, , 10000, (CUgraphExec executable), self().executables.remove(executable));
STREAM_ENTRY(cuGraphUpload, , 11010, (CUgraphExec executable, CUstream on),
             (void)self().executables[executable], enqueue(stream_of(on, null_means), {}));
STREAM_ENTRY(cuGraphLaunch, , 10000, (CUgraphExec executable, CUstream on),
             launch(executable, stream_of(on, null_means)));

}  // namespace specinf::test_driver
