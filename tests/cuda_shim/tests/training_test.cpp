#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "base/console.h"
#include "checkpoint/checkpoint.h"
#include "cuda_shim/controls.h"
#include "data/text/text_windowing.h"
#include "model/trial.h"
#include "support/byte_vocabulary.h"
#include "support/catch.h"
#include "support/scratch.h"
#include "support/stderr.h"
#include "train/trainer.h"

namespace dew::test {
namespace {

using cuda::shim::counters;
using Floats = std::vector<float>;

constexpr int64_t kSteps = 5;

struct Recipe {
  std::string model;
  std::string optimizer = R"({"kind": "muon"})";
  std::string precision = "fp32";
  int64_t steps = kSteps;
  int64_t log_every = 1;
  int64_t batch = 3;
  int64_t micro_batch = 2;  // 0 leaves the choice to dew
  bool isolate_documents = false;
};

const Recipe kLlama{.model = R"({"layers": 1, "width": 32, "heads": 4, "kv_heads": 2, "ffn_width": 40})"};
const Recipe kGpt2{.model = R"({"family": "gpt2", "layers": 1, "width": 24, "heads": 2, "dropout": 0.1})",
                   .optimizer = R"({"kind": "adamw", "lr": 0.02})"};
const Recipe kFlashLlama{
    .model = R"({"layers": 1, "width": 32, "heads": 2, "kv_heads": 1, "head_dim": 64, "ffn_width": 40})",
    .precision = "bf16"};

Recipe in_bf16(Recipe recipe) {
  recipe.precision = "bf16";
  return recipe;
}

/// A folder with a small dataset, in which to train.
class Runs : public Scratch {
 public:
  /// Documents end at `separator`, unless it is empty.
  explicit Runs(const std::string& separator = "") {
    console::set_quiet(true);
    std::string text;
    for (int line = 0; line < 12; ++line) text += fmt::format("{} green bottles hang on the wall\n", line);
    const TextDatasetOptions options{
        .input = {.paths = {write("train.txt", text).string()}, .separator = separator},
        .val_paths = {write("val.txt", text.substr(0, 40)).string()},
        .context = 12};
    write_text_dataset(Tokenizer::parse(byte_vocabulary(), "bytes"), options, *this / "data");
  }
  ~Runs() { console::set_quiet(false); }

  /// A batch is a whole micro-batch and a smaller one. The rate changes over the first steps.
  void train(const std::string& name, const Recipe& recipe, const std::unique_ptr<Backend>& backend) const {
    Json given = {{"model", parse_json(recipe.model, "model")},
                  {"optimizer", parse_json(recipe.optimizer, "optimizer")},
                  {"schedule", {{"kind", "constant"}, {"warmup", 4}}},
                  {"train",
                   {{"steps", recipe.steps},
                    {"batch", recipe.batch},
                    {"precision", backend->traits().name == "cuda" ? recipe.precision : "fp32"},
                    {"log_every", recipe.log_every}}}};
    if (recipe.micro_batch > 0) given["train"]["micro_batch"] = recipe.micro_batch;
    if (recipe.isolate_documents) given["objective"]["isolate_documents"] = true;
    const Mixture data({(*this / "data").string()});
    dew::train({read_train_config(given, "test", data), data, RunFolder(*this / name), *backend, {}});
  }

  /// One metric of each step, then the validation's if it has one.
  Floats logged(const std::string& name, const std::string& key) const {
    Floats metrics;
    std::istringstream lines(read(name + "/metrics.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      const Json record = parse_json(line, "metrics");
      if (record.contains(key)) metrics.push_back(record[key]);
    }
    return metrics;
  }

  Floats weights(const std::string& name) const {
    const Checkpoint model(RunFolder(*this / name).final_model());
    Floats memory;
    Floats all;
    for (const StoredTensor& tensor : read_group(model, model.tensors(), memory)) {
      all.insert(all.end(), tensor.values.begin(), tensor.values.end());
    }
    return all;
  }
};

}  // namespace

TEST_CASE("each family trains with graph replay and tracks the CPU") {
  const Recipe recipe = GENERATE(values<Recipe>({kLlama, kGpt2, kFlashLlama, in_bf16(kGpt2)}));
  INFO(recipe.model << " in " << recipe.precision);
  const Runs runs;
  runs.train("cpu", recipe, make_cpu_backend());
  counters = {};
  CHECK(stderr_of([&] { runs.train("graphs", recipe, make_cuda_backend()); }) == "");
  CHECK(counters.graph_launches >= 3 * (kSteps - 1));

  const double most = recipe.precision == "fp32" ? 1e-5 : 5e-3;
  const Floats losses = runs.logged("graphs", "loss");
  REQUIRE(losses.size() == kSteps + 1);
  CHECK(losses.back() < 0.95 * losses.front());
  CHECK(relative_error(losses, runs.logged("cpu", "loss")) < most);
  CHECK(relative_error(runs.logged("graphs", "grad_norm"), runs.logged("cpu", "grad_norm")) < 10 * most);

  // An argument that changes from step to step, and that capture froze, would show here.
  counters = {};
  runs.train("plain", recipe, make_cuda_backend({.graphs = false, .check_flash = false}));
  CHECK(counters.captures == 0);
  CHECK(runs.logged("plain", "loss") == losses);
  CHECK((runs.weights("plain") == runs.weights("graphs")));
}

TEST_CASE("isolated documents train as they do on the CPU") {
  // GPT-2's attention counts from the first step. Its one head takes the flash kernels in bf16.
  Recipe recipe{.model = R"({"family": "gpt2", "layers": 1, "width": 64, "heads": 1})",
                .optimizer = kGpt2.optimizer};
  recipe.precision = GENERATE("fp32", "bf16");
  INFO(recipe.precision);
  const Runs runs(" ");  // so each window holds several documents, and other ones at each replay
  runs.train("joined", recipe, make_cpu_backend());
  recipe.isolate_documents = true;
  runs.train("cpu", recipe, make_cpu_backend());
  CHECK(stderr_of([&] { runs.train("cuda", recipe, make_cuda_backend()); }) == "");

  const auto error_of = [&](const std::string& name, const std::string& key) {
    return relative_error(runs.logged(name, key), runs.logged("cpu", key));
  };
  CHECK(error_of("cuda", "loss") < (recipe.precision == "fp32" ? 1e-5 : 5e-3));
  // Attention that crossed documents would give the joined run's gradients.
  CHECK(error_of("cuda", "grad_norm") < error_of("joined", "grad_norm") / 2);
}

TEST_CASE("a step that is not logged replays graphs and neither waits nor allocates") {
  const Runs runs;
  const auto count = [&](int64_t steps, int64_t log_every) {
    Recipe recipe = in_bf16(kGpt2);
    recipe.steps = steps;
    recipe.log_every = log_every;
    counters = {};
    runs.train(fmt::format("{}-{}", steps, log_every), recipe, make_cuda_backend());
    return counters;
  };
  const cuda::shim::Counters shorter = count(3, 100);
  const cuda::shim::Counters longer = count(8, 100);
  CHECK(longer.graph_launches == shorter.graph_launches + 5 * 3);
  CHECK(longer.launches == shorter.launches);
  CHECK(longer.allocations == shorter.allocations);
  CHECK(longer.synchronisations == shorter.synchronisations);
  CHECK(count(3, 1).synchronisations > shorter.synchronisations);
}

TEST_CASE("a run moves between the CPU and CUDA with its optimiser's state") {
  const Runs runs;
  const auto train_to = [&](const std::string& name, int64_t steps, const std::unique_ptr<Backend>& backend) {
    Recipe recipe = kLlama;
    recipe.optimizer = R"({"per_head": false})";  // small heads magnify the devices' differences in rounding
    recipe.steps = steps;
    runs.train(name, recipe, backend);
  };
  train_to("cpu", 6, make_cpu_backend());
  train_to("moved", 2, make_cpu_backend());
  train_to("moved", 4, make_cuda_backend());
  train_to("moved", 6, make_cpu_backend());
  CHECK(relative_error(runs.logged("moved", "grad_norm"), runs.logged("cpu", "grad_norm")) < 1e-4);
  CHECK(relative_error(runs.weights("moved"), runs.weights("cpu")) < 1e-4);
}

TEST_CASE("the micro-batch follows the GPU's memory and a model that cannot fit is refused") {
  const Runs runs;
  Recipe recipe = kLlama;
  recipe.steps = 1;
  recipe.batch = 24;
  recipe.micro_batch = 0;
  const auto chosen_with = [&](size_t free_kibibytes) -> int64_t {
    constexpr size_t kProductWorkspace = 32 << 20;
    const size_t usual =
        std::exchange(cuda::shim::settings.memory_bytes, kProductWorkspace + (free_kibibytes << 10));
    const std::shared_ptr<void> restore(nullptr, [=](void*) { cuda::shim::settings.memory_bytes = usual; });
    const std::string name = std::to_string(free_kibibytes);
    runs.train(name, recipe, make_cuda_backend());
    return parse_json(runs.read(name + "/experiment.json"), "experiment")["choices"]["micro_batch"];
  };
  CHECK(chosen_with(16 << 10) == recipe.batch);
  const int64_t fewer = chosen_with(1500);
  CHECK((1 < fewer && fewer < recipe.batch));
  CHECK_THROWS_WITH(chosen_with(400), contains("weights") && contains("smaller model"));
}

TEST_CASE("utilisation is logged only for a card whose peak is known") {
  const Runs runs;
  Recipe recipe = in_bf16(kGpt2);
  recipe.steps = 1;
  runs.train("run", recipe, make_cuda_backend());
  CHECK(runs.logged("run", "tflops").size() == 1);
  CHECK(runs.logged("run", "utilization").empty());

  const char* usual = std::exchange(cuda::shim::settings.card, "NVIDIA A100 80GB PCIe");
  const std::unique_ptr<Backend> known = make_cuda_backend();
  cuda::shim::settings.card = usual;
  runs.train("known", recipe, known);
  CHECK(runs.logged("known", "tflops").at(0) / runs.logged("known", "utilization").at(0) == Approx(312));
}

TEST_CASE("flash kernels that disagree bring a warning and the next slower path") {
  const bool has_wgmma = GENERATE(false, true);
  const Runs runs;
  Recipe recipe = kFlashLlama;
  recipe.steps = 3;
  runs.train("slower", recipe, make_cuda_backend({.flash = has_wgmma, .wgmma = false}));
  const cuda::shim::Settings usual = cuda::shim::settings;
  cuda::shim::settings.compute_major = has_wgmma ? 9 : 8;
  cuda::shim::settings.broken_file = has_wgmma ? "hopper/" : "attention/flash";
  const std::string said = stderr_of([&] { runs.train("planted", recipe, make_cuda_backend()); });
  cuda::shim::settings = usual;
  CHECK_THAT(said, contains("flash attention for heads of 64 fails") &&
                       contains(has_wgmma ? "without wgmma" : "general path"));
  CHECK((runs.weights("planted") == runs.weights("slower")));
}

}  // namespace dew::test
