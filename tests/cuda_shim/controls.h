#pragma once

#include <cstddef>
#include <cstdint>

// What tests can learn about the stand-in device, and change in it.
namespace dew::cuda::shim {

struct Counters {
  /// Waits that left a stream with nothing to do. A GPU would idle after each.
  int64_t synchronisations = 0;
  /// Of device or pinned memory.
  int64_t allocations = 0;
  /// Kernels and products that the host queued or captured one by one.
  int64_t launches = 0;
  int64_t captures = 0;
  int64_t graph_launches = 0;
  /// Products that ran with a bias or an activation.
  int64_t epilogues = 0;
};

struct Settings {
  int devices = 1;
  const char* card = "Host shim";
  int compute_major = 9;
  size_t memory_bytes = size_t{4} << 30;
  /// Whether cuBLASLt's heuristic finds an algorithm for a product with an epilogue.
  bool offers_epilogues = true;
  /// Whether it then runs the algorithm that it found.
  bool runs_epilogues = true;
  /// Plants a fault: kernels launched from a file whose name holds this text do nothing.
  const char* broken_file = nullptr;
  /// Plants a fault: every product's result is multiplied by this.
  float product_factor = 1;
  /// Plants a fault: a captured graph does nothing.
  bool skips_graphs = false;
  /// As a driver does that is older than the Toolkit, on a card for which there is no real code.
  bool refuses_ptx = false;
  /// Whether products cut f32 factors to TF32's ten bits.
  bool uses_tf32 = false;
  /// The first device's number on its host, as CUDA_VISIBLE_DEVICES would set it.
  int first_device = 0;
  enum class Nccl : uint8_t { working, missing, without_id, without_peers, wrong_sums } nccl = Nccl::working;
  /// Plants a fault: the network fails during a communicator's call of this number.
  int nccl_breaks_at = 0;

  /// Of a block on sm_90 or sm_80.
  size_t max_shared_bytes() const { return size_t{compute_major == 9 ? 227U : 163U} << 10; }
};

inline int current_device = 0;
inline Counters counters;
inline Settings settings;

}  // namespace dew::cuda::shim
