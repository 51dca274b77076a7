#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/collectives.h"
#include "backend/ops/ops.h"

namespace dew {

/// Memory on a back end.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// Buffers start at a multiple of this, as do the values that a plan puts in them.
constexpr int64_t kAlignment = 256;

/// A list of ops, prepared once and replayed. A replay allocates nothing.
class Program {
 public:
  virtual ~Program() = default;

  /// May return before the work is done. A back end runs programs and transfers in the order given.
  virtual void run() = 0;

  /// Runs op `index` alone and waits for it, to time or inspect it.
  virtual void run_one(size_t index) = 0;
};

/// What a graph's builder and the trainer may know about a back end.
struct BackendTraits {
  std::string name;      // "cpu"
  std::string hardware;  // for people and for experiment.json
  /// Whether it computes faster in bf16 than in f32. Either works.
  bool prefers_bf16 = false;
  /// Whether the host can read and write buffers directly.
  bool host_addressable = false;
  /// Whether a download stalls work that would otherwise go on.
  bool asynchronous = false;
  /// Vocabularies are padded to a multiple of this.
  int64_t class_multiple = 1;
  /// The most that one chunk of logits, or one stack of Muon's matrices, should take.
  int64_t chunk_bytes = 0;
  /// The most numbers that activations should hold, where more would fit but be no faster.
  int64_t useful_activations = 0;
  /// What buffers may take in all.
  int64_t memory_bytes = 0;
  /// Dense bf16 FLOP/s, where the hardware's peak is known.
  std::optional<double> peak_flops;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const BackendTraits& traits() const = 0;

  /// Filled with zeros.
  virtual Buffer allocate(int64_t bytes) = 0;

  /// `source` may be reused as soon as this returns.
  virtual void upload(void* destination, std::span<const std::byte> source) = 0;

  /// Waits for all earlier work.
  virtual void download(std::span<std::byte> destination, const void* source) = 0;

  /// The scratch memory that an op needs, which is also enough for fewer rows. Its operands may be unbound.
  virtual int64_t workspace_bytes(const Op& op) const = 0;

  /// `workspace` holds the largest workspace_bytes() of the ops. It and their operands must outlive the
  /// program, as must this back end.
  virtual std::unique_ptr<Program> prepare(std::vector<Op> ops, std::byte* workspace) = 0;

  /// The device's own collectives, which must not outlive it. Null where the host can address its memory and
  /// does the transfers itself. They take memory, so traits() is measured again.
  virtual std::unique_ptr<Collectives> connect(const Rendezvous& /*rendezvous*/) { return nullptr; }
};

}  // namespace dew
