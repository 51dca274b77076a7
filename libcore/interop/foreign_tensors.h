#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "interop/encoding.h"
#include "interop/tensor_names.h"
#include "io/file/byte_stream.h"

namespace dew {

/// A byte range of a file, or a member of an archive.
struct Extent {
  std::shared_ptr<const File> file;
  int64_t offset = 0;
  int64_t bytes = 0;
  /// Set for a member of an archive, which can be read only from its start. `offset` is then unused.
  std::function<std::unique_ptr<ByteStream>()> open_member;

  /// Its content, from `start` on.
  std::unique_ptr<ByteStream> open(int64_t start) const;
};

/// A tensor in another program's file.
struct ForeignTensor {
  Extent extent;
  int64_t start = 0;                 // of its values in the extent's content
  std::string dtype;                 // as the file spells it
  std::optional<Encoding> encoding;  // unset where dew does not read that type
  std::vector<int64_t> shape;
  bool column_major = false;
};

using ForeignTensors = std::map<std::string, ForeignTensor>;

/// A piece, and the tensor that holds it, which has its shape and an encoding.
struct PlacedTensor {
  Piece piece;
  ForeignTensor tensor;
};

/// Reads by the pieces' `weight` names, and leaves alone the rows that no piece covers.
std::shared_ptr<const RowSource> foreign_rows(const std::vector<PlacedTensor>& tensors);

/// What an importer finds in a folder or a GGUF file.
struct ForeignModel {
  Path path;
  CheckpointInfo info;
  ModelConfig config;
  Naming naming;
  ForeignTensors tensors;
  std::vector<ParameterSpec> parameters;  // if it is no language model
};

/// As a Checkpoint lists them.
std::vector<TensorEntry> converted_entries(std::span<const ParameterSpec> parameters);

/// A checkpoint that converts the model's tensors lazily. Throws for a tensor that is missing, unexpected, or
/// of the wrong shape or type.
Checkpoint as_checkpoint(ForeignModel model);

/// A file that the JSON file `listing` names, which must lie in that file's folder or below.
Path listed_file(const Path& listing, const std::string& name);

}  // namespace dew
