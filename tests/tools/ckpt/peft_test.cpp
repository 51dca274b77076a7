#include <nlohmann/json.hpp>

#include "io/array/safetensors.h"
#include "support/catch.h"
#include "support/checkpoints.h"
#include "support/language_models.h"
#include "support/refusal.h"
#include "support/scratch.h"

// tests/interop/lora_check.py compares the logits with PEFT's.
namespace dew::test {
namespace {

using PeftShapes = std::map<std::string, std::vector<int64_t>>;

/// A Llama in `base`, and an adapter for it in `peft`.
class PeftScratch : public Scratch {
 public:
  static constexpr const char* kQuery = "model.layers.0.self_attn.q_proj";

  PeftScratch() {
    save_random_model(*this / "own", R"({"layers":1,"width":32,"context":8,"qk_norm":false})");
    must_run("dew-ckpt export own --format hf -o base && mkdir peft");
    configure("{}");
    save(factors(kQuery));
  }

  static PeftShapes factors(const std::string& module, int64_t inputs = 32) {
    return {{module + ".lora_A.weight", {2, inputs}}, {module + ".lora_B.weight", {32, 2}}};
  }

  void configure(const std::string& changes) const {
    Json config = {{"peft_type", "LORA"}, {"r", 2}, {"base_model_name_or_path", "owner/name"}};
    config.update(parse_json(changes, "changes"));
    write("peft/adapter_config.json", to_line(config));
  }

  void save(const PeftShapes& shapes) const {
    std::vector<TensorEntry> entries;
    std::string data;
    for (const auto& [name, shape] : shapes) {
      entries.push_back({.name = "base_model.model." + name, .dtype = "F32", .shape = shape});
      const std::vector<float> values = normal_values(entries.back().elements(), entries.size());
      entries.back().bytes = 4 * std::ssize(values);
      data += bytes_of(std::span(values));
    }
    write("peft/adapter_model.safetensors", serialize({.tensors = entries}, "peft") + data);
  }
};

TEST_CASE("a PEFT folder with --base is a MODEL in every tool", "[interop]") {
  const PeftScratch scratch;
  scratch.must_run(
      "for again in 1 2; do dew-ckpt merge peft --base base -o merged.safetensors || exit; done");
  CHECK(scratch.run("dew-ckpt diff merged.safetensors base").status == 3);
  scratch.write("text", "some words to score");
  for (const std::string command :
       {"generate --prompt a --greedy --max-new-tokens 4", "logits --prompt a", "score --json", "embed"}) {
    const auto on = [&](const std::string& model) {
      const std::string name = command.substr(0, command.find(' '));
      const bool reads = name == "score" || name == "embed";
      return scratch.must_run("dew-sample " + name + " " + model + command.substr(name.size()) +
                              (reads ? " text" : ""));
    };
    CHECK(on("peft --base base") == on("merged.safetensors"));
  }
  for (const std::string command :
       {"import", "copy", "average", "export --format hf", "export --format gguf"}) {
    scratch.must_run("rm -rf out && dew-ckpt " + command +
                     " peft --base own -o out && dew-ckpt diff out merged.safetensors");
  }
  scratch.must_run("dew-ckpt diff peft merged.safetensors --base base");
  for (const std::string command : {"info", "list", "verify"})
    CHECK_THAT(scratch.must_run("dew-ckpt " + command + " peft --base base"), contains("peft"));
  check_refusal(scratch.run("dew-ckpt copy peft --base own -o own"), 2, {"needs this as its base"});
  check_refusal(scratch.run("dew-ckpt export peft --base base --format peft -o again"), 1,
                {"already a PEFT folder"});
}

TEST_CASE("a PEFT folder finds a local base, or says what to fetch", "[interop]") {
  const PeftScratch scratch;
  check_refusal(scratch.run("dew-ckpt info peft"), 1, {"dew-ckpt fetch owner/name", "--base"});
  scratch.configure(R"({"base_model_name_or_path":"/gone/model"})");
  check_refusal(scratch.run("dew-ckpt info peft"), 1, {"/gone/model, which is not here"});
  scratch.configure(R"({"base_model_name_or_path":null})");
  check_refusal(scratch.run("dew-ckpt info peft"), 1, {"does not name its base"});
  scratch.configure(R"({"base_model_name_or_path":"peft"})");
  check_refusal(scratch.run("dew-ckpt info peft"), 1, {"must be a whole model"});
  scratch.configure(R"({"base_model_name_or_path":"base"})");
  scratch.must_run(
      "cp base/config.json peft && dew-ckpt merge peft --base own -o out && dew-ckpt diff peft out");
  CHECK(scratch.must_run("echo a | dew-tokenize encode -t peft") ==
        scratch.must_run("echo a | dew-tokenize encode -t base"));
}

TEST_CASE("what dew cannot reproduce of a PEFT folder is refused by name", "[interop]") {
  const PeftScratch scratch;
  const auto refused = [&](const std::string& file, const std::string& cause) {
    check_refusal(scratch.run("dew-ckpt verify peft --base base"), 1, {file, cause});
  };
  for (const auto& [changes, cause] :
       std::map<std::string, std::string>{{R"({"peft_type":"IA3"})", "IA3"},
                                          {R"({"task_type":"SEQ_CLS"})", "SEQ_CLS"},
                                          {R"({"use_dora":true})", "DoRA"},
                                          {R"({"use_newer":true})", "use_newer"},
                                          {R"({"layer_replication":[[0,1]]})", "layer_replication"},
                                          {R"({"init_lora_weights":"pissa"})", "pissa"},
                                          {R"({"r":0})", "r must be"},
                                          {R"({"r":4})", "[32, 4]"},
                                          {R"({"alpha_pattern":{"q(":1}})", "not a regular expression"},
                                          {R"({"alpha_pattern":{"(.*)*(.*)*(.*)*\\d":1}})", "too long"}}) {
    scratch.configure(changes);
    refused("adapter_config.json", cause);
  }
  scratch.configure(R"({"trainable_token_indices":[257]})");
  const std::string query = PeftScratch::kQuery;
  for (const auto& [shapes, cause] : std::map<PeftShapes, std::string>{
           {{}, "no tensors"},
           {PeftScratch::factors("model.layers.1.self_attn.q_proj"), "has no place in base"},
           {PeftScratch::factors("model.norm"), "has no place in base"},
           {PeftScratch::factors(query, 64), "[2, 64]"},
           {{{query + ".lora_A.weight", {2, 32}}}, "other factor"},
           {{{query + ".lora_B.bias", {32}}}, "lora_B.bias"},
           {{{query + ".lora_magnitude_vector", {32}}}, "lora_magnitude_vector"},
           {{{"lm_head.weight", {200, 32}}}, "200 rows"},
           {{{"model.embed_tokens.token_adapter.trainable_tokens_delta", {1, 32}}}, "id 257"}}) {
    scratch.save(shapes);
    refused("adapter_model.safetensors", cause);
  }
  scratch.must_run("mv peft/adapter_model.{safetensors,bin}");
  refused("adapter_model.bin", "pickle");
}

}  // namespace
}  // namespace dew::test
