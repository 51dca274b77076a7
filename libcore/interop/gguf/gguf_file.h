#pragma once

#include "interop/gguf/gguf_part.h"

namespace dew {

/// A GGUF model of version 2 or 3, opened to read: its keys (see GgufKeys) and its tensors. A model may be
/// split into NAME-00001-of-00003.gguf and so on; naming any part opens all, and path() is then the first.
///
///     const GgufFile file(path);
///     const auto layers = file.get<int64_t>("llama.block_count");
///     const double theta = file.find<double>("llama.rope.freq_base").value_or(10000);
///     const auto tokens = file.get<std::vector<std::string>>("tokenizer.ggml.tokens");
class GgufFile : public GgufKeys {
 public:
  /// Checks the headers and the files' lengths, but reads no tensor.
  explicit GgufFile(const Path& path);

  /// Of all parts.
  int64_t file_bytes() const { return file_bytes_; }

  /// With the slowest dimension first. Throws, naming the types, where dew cannot read a tensor. The keys of
  /// such a file, and so its tokenizer, can still be read.
  const ForeignTensors& tensors() const;

 private:
  explicit GgufFile(GgufPart whole);

  ForeignTensors tensors_;
  int64_t file_bytes_;
};

}  // namespace dew
