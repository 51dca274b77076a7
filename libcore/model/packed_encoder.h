#pragma once

#include "model/label_head.h"
#include "model/sequence_packer.h"
#include "model/text_transformer.h"

namespace dew {

/// The sequences of one example, and the vectors that are wanted of them.
struct PooledSequences {
  std::vector<std::vector<int32_t>> sequences;
  /// Each vector is the mean of the last hidden states in a range of the sequences' joined tokens. The ranges
  /// do not overlap.
  std::vector<Range> vectors;

  int64_t tokens() const;
  /// Adds a sequence with one vector, which leaves out its first `unpooled` tokens.
  void add(std::vector<int32_t> ids, ItemPooling pooling, int64_t unpooled = 0);
};

/// Runs a transformer over packed texts, and pools them into vectors.
class PackedEncoder {
 public:
  using Room = SequencePacker::Room;

  /// Fills a graph's inputs, which it clears first.
  class Batch {
   public:
    explicit Batch(Inputs& inputs);

    /// The row of the example's first vector, which its others follow. Nothing if the batch has no room.
    std::optional<int64_t> add(const PooledSequences& example);
    int64_t examples() const { return examples_; }
    int64_t slots() const { return packer_.used_slots(); }
    int64_t tokens() const { return tokens_; }

   private:
    Inputs& inputs_;
    Room room_;
    SequencePacker packer_;
    int64_t examples_ = 0;
    int64_t tokens_ = 0;
  };

  PackedEncoder(const ParameterScope& scope, const ModelConfig& config, bool causal)
      : causal_(causal), transformer_(scope, config, /*has_head=*/false) {}

  bool is_causal() const { return causal_; }
  const TextTransformer& transformer() const { return transformer_; }
  /// f32 [slots * some number, width], with zeros in the rows that no example has. No example takes more than
  /// `largest`.
  Tensor operator()(Builder& graph, Room largest) const;

 private:
  bool causal_;
  TextTransformer transformer_;
};

}  // namespace dew
