#include "tokenize/commands.h"

int main(int argc, char** argv) {
  const auto define = [](dew::Command tool) {
    dew::add_train_command(tool);
    dew::add_encode_command(tool);
    dew::add_decode_command(tool);
    dew::add_count_command(tool);
    dew::add_info_command(tool);
    dew::add_convert_command(tool);
    tool.examples(
        {"dew-tokenize train book.txt -o tok.json --vocab-size 2048",
         "echo 'Good morning' | dew-tokenize encode -t tok.json | dew-tokenize decode -t tok.json"});
  };
  return dew::run_tool(
      {.name = "dew-tokenize", .summary = "Learn and apply byte-level BPE tokenizers", .define = define},
      argc, argv);
}
