#include "train/distributed/device_mesh.h"

#include "graph/shard_graph.h"

namespace dew {

DeviceMesh::DeviceMesh(Ranks& ranks, Weights& weights)
    : ranks_(ranks),
      weights_(weights),
      collectives_(ranks.connect(weights.backend(), weights.shard_group().size)) {
  if (!collectives_) return;
  weights.memory().set_peers(this);
  const Mesh mesh{ranks.world(), weights.shard_group().size};
  const int64_t first = mesh.first_along(Mesh::Axis::shards);
  ranks.follow_gathers_of({first, first + mesh.fsdp},
                          [this](const std::string& gathers) { follow(gathers); });
}

DeviceMesh::~DeviceMesh() {
  weights_.memory().set_peers(nullptr);
  ranks_.follow_gathers_of({}, nullptr);
}

void DeviceMesh::follow(const std::string& announcement) {
  auto follower = followers_.find(announcement);
  if (follower == followers_.end()) {
    Graph graph = follower_graph(announcement, weights_.layout(), *weights_.sharding());
    follower = followers_.try_emplace(announcement, std::move(graph), weights_.memory()).first;
  }
  follower->second.run(Inputs(follower->second.graph()), 0);
}

}  // namespace dew
