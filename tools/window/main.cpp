#include "window/commands.h"

namespace {

void define(dew::Command tool) {
  dew::add_text_command(tool);
  dew::add_chat_command(tool);
  dew::add_preferences_command(tool);
  dew::add_pairs_command(tool);
  dew::add_decisions_command(tool);
  dew::add_table_command(tool);
  dew::add_images_command(tool);
  dew::add_merge_command(tool);
  dew::add_info_command(tool);
  dew::add_show_command(tool);
  dew::add_verify_command(tool);
  dew::add_export_command(tool);
  tool.examples({"dew-window text book.txt -t tok.json -o data --context 128",
                 "dew-window chat talks.jsonl -t base/ -o data --context 512",
                 "dew-window preferences pairs.jsonl -t base/ -o pairs",
                 "dew-window table events.csv -o data --context 32 --id user --order time",
                 "dew-window images photos/ -o data --size 64", "dew-window info data",
                 "dew-window show data --split val --count 3", "dew-window verify data"});
}

}  // namespace

int main(int argc, char** argv) {
  return dew::run_tool({.name = "dew-window",
                        .summary = "Turn text, chats, tables and images into datasets to train on",
                        .define = define},
                       argc, argv);
}
