#pragma once

#include <string>

#include "graph/graph.h"
#include "graph/sharding.h"

namespace dew {

/// Rewrites a graph that was built on the `whole` layout for a rank that holds only its shards. The ops are
/// cut into stages of about a block. While one stage runs, the weights of the next are gathered into the
/// arena, and the gradients of the one before are reduced to their owners.
void shard_graph(Graph& graph, const ParameterLayout& whole, const Sharding& sharding);

/// A graph with no ops, which takes part in the gathers that another rank's graph has announced.
Graph follower_graph(const std::string& announcement, const ParameterLayout& whole, const Sharding& sharding);

}  // namespace dew
