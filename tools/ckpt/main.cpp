#include "ckpt/commands.h"

namespace {

void define(dew::Command tool) {
  dew::add_info_command(tool);
  dew::add_list_command(tool);
  dew::add_verify_command(tool);
  dew::add_diff_command(tool);
  dew::add_compare_command(tool);
  dew::add_report_command(tool);
  dew::add_sync_command(tool);
  dew::add_average_command(tool);
  dew::add_merge_command(tool);
  dew::add_copy_command(tool);
  dew::add_fetch_command(tool);
  dew::add_import_command(tool);
  dew::add_export_command(tool);
  dew::add_prune_command(tool);
  tool.examples(
      {"dew-ckpt info run", "dew-ckpt list run", "dew-ckpt verify run", "dew-ckpt diff run:500 run"});
}

}  // namespace

int main(int argc, char** argv) {
  return dew::run_tool({.name = "dew-ckpt",
                        .summary = "Fetch, inspect, compare, convert and prune checkpoints and runs",
                        .define = define},
                       argc, argv);
}
