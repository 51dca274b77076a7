#include "sample/commands.h"

namespace {

void define(dew::Command tool) {
  dew::add_generate_command(tool);
  dew::add_chat_command(tool);
  dew::add_predict_command(tool);
  dew::add_decide_command(tool);
  dew::add_score_command(tool);
  dew::add_embed_command(tool);
  dew::add_logits_command(tool);
  tool.examples({"dew-sample generate run --prompt \"The\"", "dew-sample chat run",
                 "dew-sample predict run events.csv", "dew-sample score run --data data",
                 "dew-sample embed run letters.jsonl -o letters.npy",
                 "dew-sample logits run --prompt \"The\""});
}

}  // namespace

int main(int argc, char** argv) {
  return dew::run_tool({.name = "dew-sample",
                        .summary = "Write, draw, chat, predict, decide, score and embed with a trained model",
                        .define = define},
                       argc, argv);
}
