#include <algorithm>
#include <array>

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

TEST_CASE("a model that a format cannot express is refused with the setting", "[interop]") {
  const Scratch scratch;
  const std::vector<std::array<std::string, 3>> cases = {
      {R"("bias":["head"])", "hf", "model.bias has head"},
      {R"("bias":["mlp"])", "hf", "Qwen3"},
      {R"("bias":["qkv"])", "gguf", "try --format hf"},
      {R"("position":"learned")", "hf", "model.position"},
      {R"("activation":"relu")", "hf", "model.activation"},
      {R"("activation":"geglu")", "gguf", "swiglu"},
      {R"("rope_scaling":{"kind":"llama3","factor":2})", "gguf", "model.rope_scaling"},
      {R"("qk_norm":false,"heads":3,"head_dim":8)", "hf", "model.heads"},
      {R"("qk_norm":false,"head_dim":8,"bias":["qkv"])", "gguf", "model.head_dim"},
      {R"("family":"gpt2","activation":"swiglu")", "hf", "gated"},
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
