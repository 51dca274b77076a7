#pragma once

#include "backend/backend.h"
#include "interop/model_source.h"

namespace dew {

/// Refuses the models of items that no format holds: decision models and diffusion models.
void require_exportable_items(const Checkpoint& checkpoint);

/// Writes a model of images or of whole texts as the ONNX file that docs/onnx.md describes. The back end only
/// holds the weights.
void export_item_onnx(const ModelSource& trunk, Backend& backend, const Path& path);

}  // namespace dew
