#pragma once

#include "common/command.h"

namespace dew {

void add_info_command(Command tool);
void add_list_command(Command tool);
void add_verify_command(Command tool);
void add_diff_command(Command tool);
void add_compare_command(Command tool);
void add_report_command(Command tool);
void add_sync_command(Command tool);
void add_fetch_command(Command tool);
void add_import_command(Command tool);
void add_export_command(Command tool);
void add_average_command(Command tool);
void add_merge_command(Command tool);
void add_copy_command(Command tool);
void add_prune_command(Command tool);

}  // namespace dew
