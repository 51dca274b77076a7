#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "io/json/json.h"
#include "support/catch.h"
#include "support/language_models.h"
#include "support/refusal.h"
#include "support/scratch.h"

// tests/interop/export_check.py runs what is exported in transformers and llama.cpp.
namespace dew::test {
namespace {

std::string small_model(const std::string& settings = "") {
  return R"({"layers":1,"width":32,"context":8)" + (settings.empty() ? "" : "," + settings) + "}";
}

const std::string kGemma = R"("norm_placement":"sandwich","activation":"geglu","embedding_scale":5.65685)";

double logits_gap(const Scratch& scratch, const std::string& first, const std::string& second) {
  const auto logits = [&](const std::string& model) {
    return parse_json(scratch.must_run("dew-sample logits --prompt abcdefg " + model), model);
  };
  const Json one = logits(first);
  const Json other = logits(second);
  double largest = 0;
  for (size_t id = 0; id < one.size(); ++id)
    largest = std::max(largest, std::abs(one[id].get<double>() - other.at(id).get<double>()));
  return largest;
}

TEST_CASE("a model from scratch exports as the architecture that expresses it and reads back", "[interop]") {
  const Scratch scratch;
  const std::string llama = R"("qk_norm":false,)";
  const std::string factors = R"("short_factor":[1,2],"long_factor":[3,5],"original_context":4)";
  // The settings, and the architecture in transformers and in llama.cpp.
  const std::vector<std::array<std::string, 3>> cases = {
      {R"("window":3,"layer_types":["full"])", "qwen3", "qwen3"},
      {llama + R"("heads":3,"head_dim":8)", "mistral", "llama"},
      {llama + R"("rope_scaling":{"kind":"llama3","factor":4,"original_context":24})", "llama", "llama"},
      {llama + R"("logit_scale":0.3,"attention_scale":0.5)", "granite", "granite"},
      {llama + R"("rope_dim":4,"rope_scaling":{"kind":"longrope",)" + factors + "}", "phi3", "phi3"},
      {R"("norm_placement":"branch","qk_norm_over":"projection","tie_embeddings":true)", "olmo2", "olmo2"},
      {kGemma + R"(,"qk_norm":false,"tie_embeddings":true,"attention_cap":2,"logit_cap":3)", "gemma2",
       "gemma2"},
      {kGemma + R"(,"window":3,"window_rope_theta":50)", "gemma3_text", "gemma3"},
      {R"("family":"gpt2","position":"rope","rope_dim":4,"heads":4,"kv_heads":2)", "gpt_neox", "gptneox"}};
  for (const auto& [settings, in_hf, in_gguf] : cases) {
    INFO(settings);
    save_random_model(scratch / "model", small_model(settings));
    CHECK_THAT(scratch.run("dew-ckpt export model --format hf -o out").err,
               contains("a " + in_hf + " model"));
    CHECK_THAT(scratch.run("dew-ckpt export model --format gguf -o out.gguf").err,
               contains("a " + in_gguf + " model"));
    CHECK(logits_gap(scratch, "model", "out") < 1e-4);
    CHECK(logits_gap(scratch, "model", "out.gguf") < 1e-4);
  }
}

TEST_CASE("a window that llama.cpp would not apply cuts the context", "[interop]") {
  const Scratch scratch;
  save_random_model(scratch / "model", small_model(R"("qk_norm":false,"window":7)"));
  CHECK_THAT(scratch.run("dew-ckpt export model --format gguf -o out.gguf").err, contains("cut from 8 to 7"));
  CHECK(logits_gap(scratch, "model", "out.gguf") == 0);
  check_refusal(scratch.run("dew-sample logits out.gguf --prompt abcdefgh"), 1, {"context"});
}

TEST_CASE("a model that a format cannot express is refused with the setting", "[interop]") {
  const Scratch scratch;
  const std::vector<std::array<std::string, 3>> cases = {
      {R"("bias":["head"])", "hf", R"(model.bias would be [], not ["head"])"},
      {R"("bias":["mlp"])", "hf", "Qwen3"},
      {R"("bias":["qkv"])", "gguf", "try --format hf"},
      {R"("position":"learned")", "hf", "model.position"},
      {R"("activation":"relu")", "hf", "model.activation"},
      {R"("activation":"geglu")", "gguf", "swiglu"},
      {R"("rope_scaling":{"kind":"llama3","factor":2,"original_context":4})", "gguf", "model.rope_scaling"},
      {R"("rope_scaling":{"kind":"yarn","factor":2,"beta_fast":8})", "gguf", "model.rope_scaling"},
      {R"("family":"gpt2","heads":3,"head_dim":10)", "hf", "model.heads"},
      {R"("qk_norm":false,"head_dim":8,"bias":["qkv"])", "gguf", "model.head_dim"},
      {R"("rope_dim":16)", "hf", "model.rope_dim would be unset, not 16"},
      {R"("logit_cap":30)", "hf", "model.logit_cap"},
      {R"("parallel_residual":true)", "gguf", "model.parallel_residual"},
      {R"("qk_norm":false,"rope_layers":[false])", "gguf", "model.rope_layers"},
      {R"("norm_placement":"sandwich")", "hf", "model.norm_placement"},
      {kGemma + R"(,"attention_scale":0.3)", "hf", "model.attention_scale"},
      {kGemma + R"(,"attention_scale":0.25)", "gguf", "model.attention_scale"},
      {kGemma + R"(,"qk_norm":false,"tie_embeddings":true,"attention_cap":9)", "gguf", "model.logit_cap"},
      {R"("family":"gpt2","activation":"swiglu")", "hf", "model.activation"},
      {R"("family":"gpt2","qk_norm":true)", "gguf", "model.qk_norm"},
      {R"("family":"gpt2","head_dim":8)", "hf", "model.head_dim"},
      {R"("family":"gpt2","activation":"relu")", "gguf", "gelu"}};
  for (const auto& [settings, format, reason] : cases) {
    INFO(settings);
    save_random_model(scratch / "model", small_model(settings));
    check_refusal(scratch.run("dew-ckpt export model -o out --format " + format), 1, {reason});
  }
  check_refusal(
      scratch.run("dew-ckpt export $DEW_SOURCE/tests/data/ptf/learned-gelu-tied --format gguf -o out"), 1,
      {"pattern ptf", "llama.cpp"});
  check_refusal(scratch.run("dew-ckpt export model --format hf --dtype q8_0 -o out"), 2, {"--format gguf"});
  CHECK(scratch.list() == std::vector<std::string>{"model"});
}

TEST_CASE("an export replaces only an earlier export and leaves it whole on a failure", "[interop]") {
  const Scratch scratch;
  save_random_model(scratch / "model", small_model());
  save_model(scratch / "huge", small_model(),
             [](const StoredTensor& tensor) { std::ranges::fill(tensor.values, 7e4F); });
  const std::string to_folder = "dew-ckpt export model --format hf -o ";
  scratch.must_run("mkdir out && " + to_folder + "out --dtype f16 && " + to_folder + "out/");
  check_refusal(scratch.run("dew-ckpt export huge --format hf -o out --dtype f16"), 1, {"too large for f16"});
  CHECK(scratch.run("dew-ckpt diff out model").status == 0);

  scratch.write("out/README.md", "mine");
  check_refusal(scratch.run(to_folder + "out"), 2, {"README.md", "not replaced"});
  scratch.must_run(R"(rm out/README.md && sed -i 's/"writer":"dew"/"writer":"you"/' out/model.safetensors)");
  check_refusal(scratch.run(to_folder + "out"), 2, {"did not export"});
  check_refusal(scratch.run(to_folder + "model"), 2, {"an input"});
  check_refusal(scratch.run("dew-ckpt export model --format gguf -o model"), 2, {"an input"});
  check_refusal(scratch.run("dew-ckpt export model --format gguf -o out"), 1, {"out"});
  CHECK(scratch.run("dew-ckpt diff out model").status == 0);
}

TEST_CASE("a GGUF file is the same on any threads and q8_0 leaves odd rows in f16", "[interop]") {
  const Scratch scratch;
  save_random_model(scratch / "model", small_model(R"("ffn_width":4100)"));
  const std::string command = "dew-ckpt export model --format gguf --dtype q8_0 -o out.gguf --threads ";
  CHECK_THAT(scratch.run(command + "1").err, contains("for q8_0 in 1 of the matrices"));
  const std::string first = scratch.read("out.gguf");
  scratch.must_run(command + "3");
  CHECK((scratch.read("out.gguf") == first));
}

TEST_CASE("4-bit exports warn of each fallback, and are the same on any threads", "[interop]") {
  const Scratch scratch;
  save_random_model(scratch / "model", small_model(R"("ffn_width":4096)"));
  const std::string command = "dew-ckpt export model --format gguf --dtype q4_k_m -o out.gguf --threads ";
  CHECK_THAT(scratch.run(command + "1").err,
             contains("q5_0 stands in for q4_k") && contains("q8_0 stands in for q6_k in 2"));
  const std::string first = scratch.read("out.gguf");
  scratch.must_run(command + "3");
  CHECK((scratch.read("out.gguf") == first));
  check_refusal(scratch.run("dew-ckpt export model --format hf --dtype q4_k_m -o out"), 2, {"--format gguf"});
}

}  // namespace
}  // namespace dew::test
