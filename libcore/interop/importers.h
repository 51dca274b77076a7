#pragma once

#include <set>

#include "chat/chat_template.h"
#include "interop/export_choice.h"
#include "interop/foreign_tensors.h"
#include "io/json/json.h"

namespace dew {

/// `config` is the folder's config.json.
ForeignModel read_hf_folder(const Path& folder, const Json& config);

/// The same for BERT, ViT and their kin, which become models of items.
ForeignModel read_hf_encoder(const Path& folder, const Json& config);

std::set<Path> hf_weight_files(const Path& folder, const Json& config);
Tokenizer read_hf_folder_tokenizer(const Path& folder);

/// A folder's tokenizer.json or vocab.json, as its model uses it.
Tokenizer read_hf_tokenizer(const Path& file);

/// Whether the folder's tokenizer, with the settings in its `files`, starts a prompt with BOS.
bool hf_adds_bos(const Path& folder, const Json& files, const Tokenizer& tokenizer);

ForeignModel read_gguf_model(const Path& path);

/// Drops vocab_size from a "model" section where it is the tokenizer's, and refuses a smaller one.
void fit_vocab_size(Json& model, const Tokenizer& tokenizer, const std::string& source);

/// The model that dew's "model" and "generation" sections describe, without tensors yet. `path` is a folder
/// with a config.json, or a file.
ForeignModel describe_model(const Path& path, Json model, const Json& generation, const Tokenizer& tokenizer,
                            const std::optional<ChatTemplate>& chat);

/// The same for a model that came in `format`. `kept` becomes its "huggingface" section, whose files may give
/// it a chat template.
ForeignModel describe_published_model(const Path& path, const DescribedModel& described, ExportFormat format,
                                      const Json& generation, const Tokenizer& tokenizer, Json kept);

}  // namespace dew
