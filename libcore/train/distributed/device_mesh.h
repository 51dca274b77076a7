#pragma once

#include <map>
#include <memory>
#include <string>

#include "comm/ranks.h"
#include "graph/executor.h"
#include "model/weights.h"

namespace dew {

/// Connects a rank's weights to those of the others, for as long as it lasts. Every rank makes one at the
/// same point, before any graph runs. Its arguments must outlive it.
class DeviceMesh final : public Peers {
 public:
  DeviceMesh(Ranks& ranks, Weights& weights);
  DeviceMesh(const DeviceMesh&) = delete;
  DeviceMesh& operator=(const DeviceMesh&) = delete;
  ~DeviceMesh() override;

  Collectives& collectives() override { return *collectives_; }
  void announce(const std::string& announcement) override { ranks_.announce_gathers(announcement); }

 private:
  void follow(const std::string& announcement);

  Ranks& ranks_;
  Weights& weights_;
  std::unique_ptr<Collectives> collectives_;
  std::map<std::string, Executor> followers_;  // by announcement
};

}  // namespace dew
