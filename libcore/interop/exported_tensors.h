#pragma once

#include <span>

#include "interop/described_model.h"
#include "interop/encoding.h"
#include "interop/hf/hf_folder.h"
#include "interop/model_source.h"

namespace dew {

struct ExportedTensor {
  Piece piece;
  Encoding encoding = Encoding::f32;
  std::span<const float> values;  // if not empty, it takes the place of the source's weight

  int64_t bytes() const { return encoded_bytes(encoding, piece.elements()); }
};

/// Writes each tensor's bytes, padded to a multiple of `alignment`. They are in the order of the parameters,
/// and only a few are in memory at a time. Refuses a value that its encoding cannot hold.
void write_tensors(const ModelSource& source, const DescribedModel& model,
                   std::span<const ExportedTensor> tensors, int64_t alignment, File& file);

/// The same as a whole safetensors file.
void write_safetensors(const ModelSource& source, const DescribedModel& model,
                       std::span<const ExportedTensor> tensors, const ExportMark& mark, File file);

}  // namespace dew
