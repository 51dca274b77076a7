#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/dataset.h"
#include "data/store/array_reader.h"
#include "data/text/manifest.h"

namespace dew {

class TextSplit final : public Split {
 public:
  TextSplit(const Path& folder, const Manifest& manifest, const Manifest::SplitEntry& entry,
            const Tokenizer& tokenizer);

  int64_t windows() const { return windows_; }
  /// The number of examples when each window is cut into chunks of at most `length` inputs.
  int64_t pieces(int64_t length) const;
  int64_t elements() const override { return ids_.array().elements; }
  int64_t documents() const { return document_ends_.array().elements; }

  /// Whether its documents are conversations. Each is within one window, and must not attend to the others.
  bool is_chat() const { return chat_.has_value(); }
  /// Whether each window is a preference pair: the chosen conversation, then the rejected one.
  bool holds_pairs() const { return holds_pairs_; }
  /// The maximum number of inputs in a window.
  int64_t max_inputs() const { return chat_ ? chat_->longest_window - 1 : context(); }

  /// Fills `ids` and the loss mask `weights`, each [context + 1], and returns the unpadded length. The first
  /// id and any BOS have weight 0, and padding has id 0 and weight 0. Throws on damaged data, so every id is
  /// below the vocabulary size.
  int64_t read(int64_t window, std::span<TokenId> ids, std::span<float> weights) const;

  /// For document masking: the positions in a window, ascending, at which a document starts. An EOS starts
  /// the next document. With BOS, without EOS, or in a conversation, the document's first id does, and its
  /// weight is set to 0.
  std::vector<int64_t> isolate_documents(int64_t window, std::span<float> weights) const;

  /// Fills `ids` and `weights` from the stored id `first` on, where a conversation starts.
  void read_conversation(int64_t first, std::span<TokenId> ids, std::span<float> weights) const;

  /// The number of ids up to the end of a document, its EOS included.
  int64_t document_end(int64_t document) const;

  void verify(Progress& progress) const override;

 private:
  struct ChatArrays {
    ArrayReader weights;
    ArrayReader window_ends;
    int64_t longest_window;
  };

  /// The ids of a window.
  struct Extent {
    int64_t first;
    int64_t count;
  };

  Extent extent_of(int64_t window) const;
  void read_weights(int64_t first, std::span<float> weights) const;
  void verify_chat(Progress& progress) const;
  void read_ids(int64_t first, std::span<TokenId> ids) const;
  void check_id(uint32_t id, int64_t position) const;

  bool eos_starts_next_;  // EOS starts the next document
  TokenId bos_;           // kNoToken where documents have none
  bool bos_is_eos_;
  bool holds_pairs_;
  int64_t stride_;
  int64_t windows_;
  int64_t vocab_size_;
  ArrayReader ids_;
  ArrayReader document_ends_;
  std::optional<ChatArrays> chat_;
};

/// A dataset of text or of conversations.
class TextDataset final : public Dataset {
 public:
  explicit TextDataset(const Path& folder) : TextDataset(folder, read_manifest(folder)) {}
  TextDataset(const Path& folder, Manifest manifest);

  const Manifest& manifest() const { return manifest_; }
  const Codec& codec() const override { return codec_; }
  const Tokenizer& tokenizer() const { return codec_.tokenizer(); }
  std::optional<std::string> chat_template() const override;
  std::string fingerprint() const override { return manifest_.fingerprint(); }
  const TextSplit& split(std::string_view name) const override {
    return Dataset::split(name).as<TextSplit>();
  }
  auto splits() const { return splits_as<TextSplit>(); }

 private:
  Manifest manifest_;
  Codec codec_;
};

}  // namespace dew
