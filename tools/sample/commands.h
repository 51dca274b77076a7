#pragma once

#include "common/command.h"

namespace dew {

void add_chat_command(Command tool);
void add_decide_command(Command tool);
void add_embed_command(Command tool);
void add_generate_command(Command tool);
void add_logits_command(Command tool);
void add_predict_command(Command tool);
void add_score_command(Command tool);

}  // namespace dew
