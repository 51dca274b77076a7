#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "graph/stage.h"
#include "interop/language_model.h"

namespace dew {

/// Runs a language model on a few new tokens at a time, with a KV cache. A sequence occupies consecutive
/// slots of the cache, one per token, and the caller chooses where. The cache is part of the model's memory,
/// so a model serves one decoder at a time.
///
/// With rings, the layers that have a sliding window keep a second, smaller cache. A sequence takes up to
/// ring() slots of that, and overwrites its oldest tokens there.
class Decoder {
 public:
  /// The rows of one pass: enough for efficient matmuls, and a bound on the memory that a prompt needs.
  static constexpr int64_t kChunkRows = 256;

  /// A place in each of the two caches, or a number of slots in each.
  struct Slots {
    int64_t full = 0;
    int64_t ring = 0;
  };

  /// Ids for the sequence that starts at slot `start`, from `position` on.
  struct Feed {
    int64_t start = 0;
    int64_t position = 0;
    std::span<const TokenId> ids;
    int64_t outputs = 1;  // how many of the last ids need a result
    int64_t ring_start = 0;
    int64_t later = 0;  // how many more ids of the same prompt follow, which LongRoPE must know
  };

  /// The model must outlive it. `max_logits` bounds the outputs of one run().
  explicit Decoder(LanguageModel& model, int64_t max_logits = 1, bool has_rings = false);
  ~Decoder();
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  const ModelConfig& config() const { return model_.config; }
  /// 0 without rings.
  int64_t ring() const { return ring_; }
  /// What a sequence of this length takes.
  Slots slots_for(int64_t length) const { return {length, std::min(length, ring_)}; }
  int64_t bytes_of(Slots slots) const;
  /// As many tokens as fit on the device beside the weights, in any sequences.
  int64_t max_slots() const;
  /// Throws unless one sequence of this length fits. `name` is what the error calls it.
  void check_room(int64_t length, std::string_view name) const;

  /// Initially none.
  Slots slots() const { return slots_; }
  /// Grows the caches to at least these sizes, and keeps what they hold.
  void reserve(int64_t slots, int64_t ring_slots = 0);
  /// Copies what a sequence's first `length` tokens left. The ranges must not overlap.
  void copy(Slots from, Slots to, int64_t length);

  /// The outputs' last hidden states, in order: [outputs, width]. Feeds may have any length but 0.
  std::span<const float> hidden_states(std::span<const Feed> feeds);

  /// As hidden_states(), and then the head.
  void run(std::span<const Feed> feeds);
  /// Of output `index` of the last run(). All are finite: run() throws otherwise.
  std::span<const float> logits(size_t index) const;

 private:
  int64_t free_bytes() const;
  void build_head();
  void check(const Feed& feed) const;

  LanguageModel& model_;
  int64_t max_logits_;
  int64_t ring_ = 0;
  Slots slots_;
  // Two graphs, so that the head runs on the outputs alone.
  std::unique_ptr<Stage> trunk_;  // gives f32 [chunk rows, width]
  std::unique_ptr<Stage> head_;   // gives f32 [max_logits_, padded vocabulary]
  std::vector<float> chunk_;
  std::vector<float> hidden_;
  std::vector<float> logits_;
};

}  // namespace dew
