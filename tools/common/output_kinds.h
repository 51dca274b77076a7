#pragma once

#include "common/output_guard.h"

// Recognises each command's output by its content, to tell it from a user's own file.
namespace dew::output_kinds {

OutputKind tokenizer(bool or_rank_file);
OutputKind predictions();
OutputKind embeddings();
OutputKind long_format();
OutputKind contact_sheet();
OutputKind drawings();
OutputKind gguf();
OutputKind onnx();
OutputKind report();

}  // namespace dew::output_kinds
