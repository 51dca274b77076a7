#pragma once

#include "common/command.h"

namespace dew {

void add_text_command(Command tool);
void add_merge_command(Command tool);
void add_chat_command(Command tool);
void add_preferences_command(Command tool);
void add_pairs_command(Command tool);
void add_decisions_command(Command tool);
void add_table_command(Command tool);
void add_images_command(Command tool);
void add_info_command(Command tool);
void add_show_command(Command tool);
void add_verify_command(Command tool);
void add_export_command(Command tool);

}  // namespace dew
