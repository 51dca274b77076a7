#pragma once

#include <optional>
#include <string>

#include "chat/chat_template.h"
#include "io/file/file.h"

namespace dew {

struct HfChatTemplate {
  std::optional<ChatTemplate> chat;
  std::string fault;  // the file and the reason, if the template is unsupported
};

/// The template among a folder's `files` (see hf_files.h). `source` is for messages.
HfChatTemplate hf_chat_template(const Json& files, const Path& source);

/// Gives it those of the variables `pad_token`, `unk_token` and the like in `files` that it reads.
void add_token_variables(ChatTemplate& chat, const Json& files);

}  // namespace dew
