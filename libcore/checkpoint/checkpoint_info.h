#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "data/codec.h"
#include "io/file/file.h"
#include "io/json/json.h"

namespace dew {

constexpr int kCheckpointVersion = 2;

/// The string metadata of a safetensors header.
using CheckpointMetadata = std::map<std::string, std::string>;

/// The base model of a LoRA adapter.
struct BaseModel {
  std::string path;  // absolute in memory, and relative to the adapter in its file
  std::string hash;  // of its weights; see ModelSource::weights_hash()
};

/// What a checkpoint holds besides tensors.
struct CheckpointInfo {
  /// The resolved training config, as JSON text. Its "model" section builds the model.
  std::string config;
  Codec codec;
  int64_t step = 0;
  /// A JSON object that the trainer needs to resume, or empty. It holds "tokens" and, where known,
  /// "validation_loss".
  std::string state;
  /// Set if the checkpoint holds only an adapter.
  std::optional<BaseModel> base;
  /// Unknown metadata keys, which a copy preserves.
  CheckpointMetadata other_metadata;

  /// `state` parsed, or an empty object. `source` names it in errors.
  Json parsed_state(std::string_view source = "the training state") const;
  /// Read from `state`.
  std::optional<int64_t> tokens() const;
  std::optional<double> validation_loss() const;
};

CheckpointMetadata to_metadata(const CheckpointInfo& info);

/// Throws for another program's file, a newer version or damage. `path` is for messages.
CheckpointInfo parse_metadata(CheckpointMetadata metadata, const Path& path);

}  // namespace dew
