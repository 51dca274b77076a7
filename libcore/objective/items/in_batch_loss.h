#pragma once

#include <span>
#include <string>

#include "graph/executor.h"

namespace dew {

/// The cross-entropy with which each anchor finds its own positive among all the batch's positives and
/// negatives, by their scaled cosines. A candidate that is known to match too is left out.
class InBatchLoss {
 public:
  static constexpr int64_t kMaxPairs = 8192;

  /// Equal keys mark texts that stand for the same: the anchor's, the positive's and any negative's.
  struct Keys {
    std::array<uint64_t, 3> of{};
    uint64_t texts = 2;
  };
  struct Result {
    std::vector<float> losses, hits;  // of each anchor
    std::vector<float> d_anchors;     // of the losses' sum: [capacity, width]
    std::vector<float> d_candidates;  // the positives', and from row `capacity` on the negatives'
  };

  struct Options {
    int64_t capacity, width;  // the most pairs, and the length of a vector
    float scale;
    bool has_negatives;
  };

  InBatchLoss(Backend& backend, const Options& options);

  int64_t width() const { return width_; }
  /// Appends a pair to a batch, as bytes that ranks can pass on. `vectors` are [keys.texts, width], of unit
  /// length.
  void append(const Keys& keys, std::span<const float> vectors, std::string& batch) const;
  const Result& run(std::string_view batch);
  /// After run(): the gradient of one text of a pair.
  std::span<const float> gradient(int64_t pair, int64_t text) const;

 private:
  Graph build(float scale);
  void mask_matches(std::span<const Keys> keys);

  int64_t capacity_, candidates_, width_;
  Tensor losses_, hits_, d_anchors_, d_candidates_;
  Memory memory_;  // its own, since it runs while the model's activations wait for their gradient
  Executor executor_;
  Inputs inputs_;
  Result result_;
};

}  // namespace dew
