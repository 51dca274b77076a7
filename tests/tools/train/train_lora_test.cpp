#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "interop/model_source.h"
#include "tools/training_workshop.h"

namespace dew::test {
namespace {

/// Also has a trained model, `base`, and a dataset whose tokenizer has two more special tokens, `more`.
class LoraWorkshop : public TrainingWorkshop {
 public:
  explicit LoraWorkshop(const std::string& recipe = "") {
    must_run(train("base", recipe));
    must_run(
        "dew-tokenize train book.txt -o more.json --vocab-size 282 --special '<a>' --special '<b>' && "
        "dew-window text book.txt -t more.json --eos-token '<b>' -o more --context 24");
  }

  static std::string tune(const std::string& folder, const std::string& extra = "") {
    return train(folder,
                 "--set train.init_from=base --set train.lora.rank=3 --set optimizer.lr=0.01 " + extra);
  }

  Json report(const std::string& command) const { return parse_json(must_run(command + " --json"), command); }

  /// The names of the weights in which two models differ.
  std::vector<std::string> differences(const std::string& models) const {
    const Json found = parse_json(run("dew-ckpt diff --json " + models).out, models);
    std::vector<std::string> names;
    for (const Json& difference : found["differences"]) names.push_back(difference["name"]);
    std::ranges::sort(names);
    return names;
  }
};

std::vector<float> values_of(const Path& model, const std::string& name) {
  const ModelSource source(model);
  std::vector<float> values;
  read_group(source.checkpoint(), std::span(source.checkpoint().find(name), 1), values);
  return values;
}

}  // namespace

TEST_CASE("LoRA starts as its base and changes only its targets") {
  const LoraWorkshop shop;
  shop.must_run(shop.tune("still", "--set optimizer.lr=0") + " && dew-ckpt diff base still");

  shop.must_run(shop.tune("run", R"(--set 'train.lora.targets=["v","down"]')"));
  CHECK(shop.differences("base run") ==
        std::vector<std::string>{"blocks.0.attention.qkv.weight", "blocks.0.mlp.down.weight",
                                 "blocks.1.attention.qkv.weight", "blocks.1.mlp.down.weight"});
  const std::vector<float> before = values_of(shop / "base", "blocks.0.attention.qkv.weight");
  const std::vector<float> after = values_of(shop / "run", "blocks.0.attention.qkv.weight");
  constexpr int64_t kQueriesAndKeys = (32 + 16) * 32;
  CHECK(std::ranges::mismatch(before, after).in1 - before.begin() == kQueriesAndKeys);
}

TEST_CASE("frozen weights take no gradients or optimiser state and are in no periodic checkpoint") {
  const LoraWorkshop shop;
  const std::string command = shop.tune("run",
                                        "--set train.ema=0.9 --set 'train.lora.targets=[\"out\"]' "
                                        "--set train.lora.rank=4");
  const Json forecast = shop.report(command + " --dry-run");
  constexpr int64_t kAdapter = int64_t{2} * 2 * 4 * 32;
  CHECK(forecast["trained_parameters"] == kAdapter);
  CHECK(forecast["memory"]["gradients"] == 4 * kAdapter);
  CHECK(forecast["memory"]["optimizer"] == 8 * kAdapter);
  CHECK(forecast["memory"]["average"] == 4 * kAdapter);
  CHECK(forecast["checkpoint_bytes"] == 16 * kAdapter);

  shop.must_run(command);
  const Json info = shop.report("dew-ckpt info run:7 --tensors");
  CHECK(info["parameters"] == kAdapter);
  CHECK(info["tensors"].size() == 16);
  CHECK(info["base"]["hash"] == ModelSource(shop / "base").weights_hash());
  CHECK(equivalent(Path(info["base"]["path"].get<std::string>()), shop / "base/model.safetensors.zst"));
  CHECK_THAT(shop.must_run("dew-ckpt list run"), contains("adapter, optimiser"));

  const Json final = shop.report("dew-ckpt info run");
  CHECK(final["base"].is_null());
  CHECK(final["parameters"] == shop.report("dew-ckpt info base")["parameters"]);
}

TEST_CASE(
    "a LoRA run has the same bits after a restart and on any threads and its merged model scores the same") {
  const LoraWorkshop shop(GENERATE("--set model.bias=true", "--set model.family=gpt2"));
  const std::string options =
      "--data more --set train.ema=0.9 --set eval.prompts=The --set schedule.kind=constant ";
  shop.must_run(shop.tune("whole", options + "--threads 2"));
  shop.must_run(shop.tune("parts", options + "--threads 1") + " && rm parts/model.safetensors.zst " +
                "parts/checkpoints/step-0000{14,20}.* && " + shop.tune("parts", options + "--threads 3"));
  shop.check_same_run("whole", "parts");

  // Validation ran the base and the adapter side by side.
  for (const int step : {7, 20}) shop.must_run(fmt::format("dew-ckpt diff whole:{0} parts:{0}", step));
  CHECK(shop.report("dew-sample score whole --data more")["loss"].get<double>() ==
        Approx(shop.logged("whole", "val").at(20)).epsilon(1e-5));
  shop.must_run(
      "dew-ckpt merge whole:latest -o merged.safetensors.zst && dew-ckpt diff whole:latest whole && "
      "rm -r base && dew-ckpt diff merged.safetensors.zst whole");
}

TEST_CASE("a base held in bf16 trains as the same values do in f32") {
  const LoraWorkshop shop(GENERATE("", "--set model.tie_embeddings=true"));
  shop.must_run("dew-ckpt export base --format hf --dtype bf16 -o folder");
  const std::string options =
      "--data more --set train.init_from=folder --set train.precision=fp32 --set eval.prompts=The ";
  shop.must_run(shop.tune("packed", options) + " && " +
                shop.tune("dense", options + "--set train.base_weights=f32"));
  CHECK(shop.experiment("packed")["config"]["train"]["base_weights"] == "bf16");
  for (const int step : {0, 5, 20})
    CHECK(shop.logged("packed", "val").at(step) ==
          Approx(shop.logged("dense", "val").at(step)).epsilon(1e-4));
  // The new tokens' rows are added to a packed table's results, and copied into a dense one.
  const auto are_near = [](float one, float other) { return std::abs(one - other) < 2e-4F; };
  for (const auto* name : {"token_embedding.weight", "blocks.0.mlp.down.weight"})
    CHECK(std::ranges::equal(values_of(shop / "packed", name), values_of(shop / "dense", name), are_near));
}

TEST_CASE("LoRA on a quantised base learns, resumes with the same bits, and merges into the exact base") {
  const LoraWorkshop shop;
  const std::string format = GENERATE("q8", "q4");
  const std::string options = fmt::format("--data more --set train.base_weights={} --set train.precision={} ",
                                          format, GENERATE("fp32", "bf16"));
  shop.must_run(shop.tune("whole", options + "--threads 2"));
  shop.must_run(shop.tune("parts", options + "--threads 1") + " && rm parts/model.safetensors.zst " +
                "parts/checkpoints/step-0000{14,20}.* && " +
                shop.tune("parts", options + "--threads 3 --set train.recompute=true"));
  shop.check_same_run("whole", "parts");
  CHECK(shop.logged("whole", "val").at(20) < shop.logged("whole", "val").at(0));
  CHECK(shop.report("dew-sample score whole --data more")["loss"].get<double>() ==
        Approx(shop.logged("whole", "val").at(20)).epsilon(format == "q8" ? 2e-3 : 2e-2));

  const auto weight_bytes = [&](const std::string& extra) {
    return shop.report(shop.tune("plan", extra + " --dry-run"))["memory"]["weights"].get<double>();
  };
  CHECK(weight_bytes(options) < 0.8 * weight_bytes("--data more --set train.precision=fp32"));
  shop.must_run(shop.tune("still", "--set optimizer.lr=0 --set train.base_weights=" + format) +
                " && dew-ckpt diff base still");
  check_refusal(shop.run(shop.tune("whole", options + "--set train.base_weights=bf16")), 2,
                {"train.base_weights was"});
}

TEST_CASE("train.base_weights is refused without LoRA, and auto stays what it was when the run started") {
  const LoraWorkshop shop;
  check_refusal(shop.run(shop.train("full", "--set train.base_weights=q4")), 2,
                {"train.base_weights", "LoRA"});
  shop.must_run(
      "dew-ckpt export base --format hf --dtype bf16 -o folder && dew-ckpt import folder -o "
      "wide.safetensors.zst");
  shop.must_run(
      shop.tune("run", "--set train.init_from=folder --set train.base_weights=auto") + " && " +
      shop.tune(
          "run",
          "--set train.init_from=wide.safetensors.zst --set train.base_weights=auto --set train.steps=22"));
  CHECK(shop.experiment("run")["config"]["train"]["base_weights"] == "bf16");
}

TEST_CASE("auto holds each matrix of a GGUF base as the file does, also on resuming") {
  const LoraWorkshop shop;
  shop.must_run("dew-ckpt export base --format gguf --dtype q4_0 -o base.gguf");
  const std::string options = "--set train.init_from=base.gguf --set schedule.kind=constant ";
  shop.must_run(shop.tune("whole", options) + " && " + shop.tune("parts", options) +
                " && rm parts/model.safetensors.zst parts/checkpoints/step-0000{14,20}.* && " +
                shop.tune("parts", options));
  shop.check_same_run("whole", "parts");
  const Json train = shop.experiment("parts")["config"]["train"];
  CHECK(train["base_weights"] == "q4");
  CHECK(train["base_exceptions"]["token_embedding"] == "q4");
  CHECK(shop.logged("whole", "val").at(0) ==
        Approx(shop.report("dew-sample score base.gguf --data data")["loss"].get<double>()).epsilon(1e-3));
}

TEST_CASE("an update that is far below a quantised base's step survives quantising again") {
  const LoraWorkshop shop(
      "--set model.width=256 --set model.ffn_width=256 --set train.steps=2 --set model.init=gpt2");
  const std::string dtype = GENERATE("q4_0", "q4_k_m", "q6_k", "q8_0");
  shop.must_run(
      fmt::format("dew-ckpt export base --format gguf --dtype {0} -o base.gguf && {1} && "
                  "dew-ckpt export run --format gguf --dtype {0} -o run.gguf",
                  dtype,
                  shop.tune("run",
                            "--set train.init_from=base.gguf --set model.width=256 --set model.ffn_width=256 "
                            "--set train.steps=2 --set optimizer.lr=" +
                                std::string(dtype == "q8_0" ? "3e-4" : "2e-3"))));
  double kept = 0;
  double whole = 0;
  for (const char* name : {"blocks.0.mlp.gate_up.weight", "blocks.1.attention.qkv.weight"}) {
    const std::vector<float> base = values_of(shop / "base.gguf", name);
    const std::vector<float> tuned = values_of(shop / "run", name);
    const std::vector<float> exported = values_of(shop / "run.gguf", name);
    for (size_t index = 0; index < base.size(); ++index) {
      kept += (exported[index] - base[index]) * (tuned[index] - base[index]);
      whole += (tuned[index] - base[index]) * (tuned[index] - base[index]);
    }
  }
  CHECK(kept / whole == Approx(1).margin(0.25));
}

TEST_CASE("LoRA learns the rows of new tokens and of no others") {
  const LoraWorkshop shop;
  shop.must_run(shop.tune("start", "--data more --set optimizer.lr=0") + " && " +
                shop.tune("run", "--data more"));
  CHECK(shop.experiment("run")["config"]["train"]["lora"]["tokens"] == 2);
  // The full fine-tuning's start is where they should start too.
  shop.must_run(shop.train("full",
                           "--data more --set train.init_from=base --set optimizer.kind=adamw "
                           "--set optimizer.lr=0") +
                " && dew-ckpt diff full start");
  const std::vector<float> before = values_of(shop / "start", "head.weight");
  const std::vector<float> after = values_of(shop / "run", "head.weight");
  CHECK(std::ranges::mismatch(before, after).in1 - before.begin() == 280 * 32);

  check_refusal(shop.run(shop.tune("few", "--data more --set train.lora.tokens=1")), 2,
                {"train.lora.tokens is 1", "has 2"});
}

TEST_CASE("an adapter on a bf16 base merges in any blocks of rows as its run did and stays in f32") {
  const LoraWorkshop shop;
  shop.must_run("dew-ckpt export base --format hf --dtype bf16 -o folder && " +
                shop.tune("run", "--data more --set train.init_from=folder"));
  const ModelSource merged(shop / "run:20");
  const std::unique_ptr<RowReader> reader = merged.checkpoint().rows().open();
  for (const TensorEntry& tensor : merged.weights()) {
    std::vector<float> values(tensor.elements());
    const int64_t width = row_width(tensor);
    for (int64_t row = 0, rows = tensor.shape.front(); row < rows; row += 3)
      reader->read(tensor, row,
                   std::span(values).subspan(row * width, std::min<int64_t>(3, rows - row) * width));
    INFO(tensor.name);
    CHECK((values == values_of(shop / "run", tensor.name)));
  }
  CHECK(shop.must_run("dew-sample logits run:20 --prompt The") ==
        shop.must_run("dew-sample logits run --prompt The --weights f32"));
}

TEST_CASE("an adapter finds a base that has moved and refuses any other") {
  const LoraWorkshop shop;
  shop.must_run(shop.train("other", "--set train.seed=1") + " && " + shop.tune("run") + " && " +
                shop.tune("longer", "--set schedule.kind=constant --set train.steps=22") + " && " +
                shop.tune("resumed", "--set schedule.kind=constant"));
  const std::string logits = shop.must_run("dew-sample logits run --prompt The");
  CHECK(shop.must_run("mkdir elsewhere && cd elsewhere && dew-sample logits ../run:20 --prompt The") ==
        logits);
  const std::string hash = ModelSource(shop / "base").weights_hash();
  const std::string other_hash = ModelSource(shop / "other").weights_hash();
  check_refusal(shop.run(shop.tune("run", "--base other")), 1, {hash, other_hash});
  shop.must_run("mv base moved");
  const std::vector<int64_t> kept = shop.kept("resumed");

  const std::string resume = shop.tune("resumed", "--set schedule.kind=constant --set train.steps=22");
  for (const std::string& command : std::vector<std::string>{
           "dew-sample logits run:20 --prompt The", "dew-ckpt merge run -o merged.safetensors.zst",
           "dew-ckpt export run:20 --format hf -o hf", "dew-ckpt export run --format peft -o peft",
           "dew-ckpt diff run:20 run", "dew-ckpt import run:20 -o imported.safetensors.zst",
           "dew-ckpt average run -o mean.safetensors.zst", resume}) {
    INFO(command);
    check_refusal(shop.run(command), 1, {"base", "--base"});
    check_refusal(shop.run(command + " --base other"), 1, {hash, other_hash});
    check_refusal(shop.run(command + " --base run:7"), 1, {"is an adapter"});
    CHECK(shop.kept("resumed") == kept);
    shop.must_run(command + " --base moved");
  }
  shop.must_run("dew-ckpt diff longer resumed && dew-ckpt diff resumed:22 resumed");

  // These need no base.
  shop.must_run(
      "dew-ckpt info run:7 && dew-ckpt prune run --keep-last 2 && dew-tokenize info run:14 && "
      "dew-ckpt copy run:20 --weights-only -o small.safetensors.zst && "
      "dew-ckpt diff run:20 small.safetensors.zst && " +
      shop.tune("run"));
  CHECK(shop.must_run("dew-sample logits small.safetensors.zst --base moved --prompt The") == logits);
  CHECK_THAT(shop.run("dew-ckpt verify run").err, contains("its base is not at"));
  CHECK(shop.run("dew-ckpt verify run --base moved").status == 0);
  check_refusal(shop.run("dew-ckpt verify run:20 --base other"), 1, {hash, other_hash});
}

TEST_CASE("an average of adapters is that of their whole models") {
  const LoraWorkshop shop;
  shop.must_run(shop.tune("run") +
                " && dew-ckpt merge run:7 -o a.safetensors && dew-ckpt merge run:14 -o b.safetensors && "
                "dew-ckpt average a.safetensors b.safetensors -o wholes.safetensors && "
                "dew-ckpt average run:7 run:14 -o adapters.safetensors && rm -r base && "
                "dew-ckpt diff wholes.safetensors adapters.safetensors");
}

TEST_CASE("an adapter that needs other positions than its base's is not exported for PEFT") {
  const LoraWorkshop shop;
  shop.must_run(shop.tune("run", "--set model.rope_theta=500"));
  check_refusal(shop.run("dew-ckpt export run --format peft -o peft"), 1, {"RoPE", "--format hf"});
}

TEST_CASE("a run carries the chat template of its data or else of its base") {
  const LoraWorkshop shop;
  shop.write("talks.jsonl", R"({"prompt": "Hi", "completion": "Oh"})"
                            "\n");
  shop.must_run("dew-window chat talks.jsonl -t base --template plain -o talks --context 24 --ratios 1 && " +
                shop.tune("chat", "--data talks") + " && " + shop.train("text", "--base chat:7"));
  const auto template_of = [&](const std::string& model) {
    return shop.report("dew-ckpt info " + model)["config"].value("chat_template", Json());
  };
  CHECK(template_of("base").is_null());
  CHECK(template_of("chat")["name"] == "plain");
  CHECK(template_of("chat:7") == template_of("chat"));
  shop.must_run("rm -r chat && " + shop.train("text", "--base chat:7 --set train.steps=21"));
  CHECK(template_of("text")["name"] == "plain");
}

TEST_CASE("what LoRA cannot do is refused with the reason") {
  const LoraWorkshop shop("--set model.family=gpt2");
  check_refusal(shop.run(shop.train("bad", "--set train.lora={}")), 2, {"train.lora", "train.init_from"});
  check_refusal(shop.run(shop.tune("bad", "--set train.lora.rank=0")), 2, {"train.lora.rank"});
  check_refusal(shop.run(shop.tune("bad", "--set train.lora.rnak=2")), 2, {"train.lora.rank"});
  check_refusal(shop.run(shop.tune("bad", "--set train.lora.targets=[]")), 2, {"is empty"});
  check_refusal(shop.run(shop.tune("bad", R"(--set 'train.lora.targets=["gate"]')")), 2,
                {"q, k, v, out, up, down"});
  check_refusal(shop.run(shop.tune("bad", "--set train.lora.tokens=257")), 2, {"at most 256"});
  CHECK_FALSE(shop.has("bad"));

  shop.must_run(shop.tune("run"));
  check_refusal(shop.run(shop.tune("run", "--set train.lora.alpha=1")), 2, {"train.lora.alpha was 6"});
  check_refusal(shop.run(shop.tune("bad", "--base run:7")), 1, {"is an adapter", "dew-ckpt merge"});
  check_refusal(shop.run("dew-ckpt export run --format peft -o base"), 2, {"base"});
  check_refusal(shop.run("dew-ckpt merge base -o x.safetensors"), 1, {"holds no adapter"});
  for (const std::string command :
       {"merge run", "copy run:7", "average run", "import run", "export run --format gguf"})
    check_refusal(shop.run("dew-ckpt " + command + " -o base/model.safetensors.zst --force"), 2,
                  {"base/model.safetensors.zst"});
  CHECK(shop.run("dew-ckpt diff base base:20").status == 0);
  check_refusal(shop.run("dew-ckpt merge run:7 -o run/checkpoints/step-000020.safetensors.zst"), 2,
                {"a run's own"});
  check_refusal(
      shop.run("cp run/model.safetensors.zst alone.zst && dew-ckpt merge alone.zst -o x.safetensors"), 1,
      {"is a whole model", "step-000020"});
}

}  // namespace dew::test
