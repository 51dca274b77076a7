#pragma once

#include "interop/encoding.h"
#include "interop/export_choice.h"
#include "interop/hf/hf_folder.h"

// Each exporter writes atomically, replaces only an export of its own kind, and returns the architecture.
namespace dew {

/// A folder that transformers loads with no custom code.
const Architecture& export_hf(const ModelSource& source, Encoding encoding, const Path& folder);

/// The same for a model of images or of whole texts. One of texts without labels also loads in
/// sentence-transformers.
const Architecture& export_hf_encoder(const ModelSource& trunk, Encoding encoding, const Path& folder);

/// The tokenizer and chat template files of such a folder.
ExportedFiles hf_tokenizer_files(const ModelSource& source);

/// A folder that PEFT loads over the base. `whole` is the base with the adapter merged in.
const Architecture& export_peft(const ModelSource& whole, const Checkpoint& adapter, const ModelSource& base,
                                Encoding encoding, const Path& folder);

/// One file for llama.cpp, with the tokenizer inside.
const Architecture& export_gguf(const ModelSource& source, Encoding encoding, const Path& path);

}  // namespace dew
