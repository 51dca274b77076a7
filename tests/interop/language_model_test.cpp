#include "interop/language_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "backend/cpu/cpu_backend.h"
#include "backend/packing.h"
#include "base/units.h"
#include "infer/random_model.h"
#include "interop/exporters.h"
#include "support/catch.h"
#include "support/thread_scope.h"

namespace dew::test {
namespace {

/// Has a checkpoint, `model`, and its exports `f32`, `f16` and `bf16`. The MLP's matrices span several blocks
/// of rows, and no size is a whole number of panels.
struct ExportedModels : Scratch {
  explicit ExportedModels(const std::string& family) {
    save_random_model(
        *this / "model",
        fmt::format(R"({{"family":"{}","layers":1,"width":120,"heads":2,"ffn_width":1100,"context":8}})",
                    family));
    for (const Encoding encoding : {Encoding::f32, Encoding::f16, Encoding::bf16})
      export_hf(ModelSource(*this / "model"), encoding, *this / std::string(name_of(encoding)));
  }

  /// Makes a folder with a shard for each tensor, which is in bf16 unless its name holds `exact`.
  ModelSource mixed(const std::string& exact) const {
    copy(*this / "bf16", *this / "mixed");
    remove(*this / "mixed/model.safetensors");
    Json index;
    for (const std::string type : {"f32", "bf16"}) {
      const Path file = *this / type / "model.safetensors";
      const std::string bytes = read_file(file);
      for (const TensorEntry& tensor : read_safetensors_header(ZstdReader(file)).tensors) {
        if ((tensor.name.find(exact) != std::string::npos) != (type == "f32")) continue;
        write("mixed/" + tensor.name,
              serialize({.tensors = {tensor}}, file) + bytes.substr(tensor.offset, tensor.bytes));
        index["weight_map"][tensor.name] = tensor.name;
      }
    }
    write("mixed/model.safetensors.index.json", to_line(index));
    return ModelSource(*this / "mixed");
  }
};

/// The CPU back end under other traits.
class DisguisedCpu final : public Backend {
 public:
  const BackendTraits& traits() const override { return claimed; }
  Buffer allocate(int64_t bytes) override { return cpu_->allocate(bytes); }
  void upload(void* to, std::span<const std::byte> from) override { cpu_->upload(to, from); }
  void download(std::span<std::byte> to, const void* from) override { cpu_->download(to, from); }
  int64_t workspace_bytes(const Op& op) const override { return cpu_->workspace_bytes(op); }
  std::unique_ptr<Program> prepare(std::vector<Op> ops, std::byte* workspace) override {
    return cpu_->prepare(std::move(ops), workspace);
  }

  BackendTraits claimed = make_cpu_backend()->traits();

 private:
  std::unique_ptr<Backend> cpu_ = make_cpu_backend();
};

std::set<std::string> matrices_held_as(const LanguageModel& model, DType dtype) {
  std::set<std::string> names;
  for (const Parameter& parameter : model.weights.layout().all()) {
    if (parameter.is_packed() && parameter.panels.values.dtype == dtype) names.insert(parameter.name);
  }
  return names;
}

void check_same_logits_as_f32(const ModelSource& source) {
  for (const std::string& target : cpu_targets()) {
    const auto backend = make_cpu_backend(target);
    LanguageModel chosen = load_language_model(source, *backend);
    LanguageModel exact = load_language_model(source, *backend, WeightFormat::f32);
    for (const int64_t length : {1, 3, 8}) {
      INFO(target << ", " << length << " tokens");
      const Ids ids = random_letters(length, 1);
      CHECK((uncached_logits(chosen, ids) == uncached_logits(exact, ids)));
    }
  }
}

TEST_CASE("automatic weights are bf16 only where they are stored so and give the logits of f32",
          "[loading]") {
  const ExportedModels models(GENERATE("llama", "gpt2"));
  const auto backend = make_cpu_backend();
  for (const std::string name : {"model", "f32", "f16", "bf16"}) {
    INFO(name);
    const LanguageModel model = load_language_model(ModelSource(models / name), *backend);
    CHECK(matrices_held_as(model, DType::f32).empty() == (name == "bf16"));
    CHECK(matrices_held_as(model, DType::bf16).empty() == (name != "bf16"));
  }
  check_same_logits_as_f32(ModelSource(models / "bf16"));
}

TEST_CASE("in shards of mixed types a fused matrix is f32 if any of its parts is", "[loading]") {
  const ExportedModels models("llama");
  const ModelSource source = models.mixed("k_proj");
  const auto backend = make_cpu_backend();
  CHECK(matrices_held_as(load_language_model(source, *backend), DType::f32) ==
        std::set<std::string>{"blocks.0.attention.qkv.weight"});
  check_same_logits_as_f32(source);
}

TEST_CASE("streamed panels are those of the whole matrix", "[loading]") {
  const ExportedModels models(GENERATE("llama", "gpt2"));
  const ThreadScope scope(GENERATE(1, 3));
  const auto backend = make_cpu_backend();
  const Checkpoint original(models / "model");
  for (const std::string name : {"model", "f32"}) {
    for (const WeightFormat format : {WeightFormat::f32, WeightFormat::bf16, WeightFormat::q8}) {
      LanguageModel model = load_language_model(ModelSource(models / name), *backend, format);
      const ParameterLayout& layout = model.weights.layout();
      std::vector<std::byte> expected(layout.packed_bytes());
      for (const Parameter& matrix : layout.all()) {
        if (!matrix.is_packed()) continue;
        std::vector<float> values;
        read_group(original, {original.find(matrix.name), 1}, values);
        op::Panels panels = matrix.panels;
        panels.values.data = expected.data() + matrix.offset;
        panels.scales.data = expected.data() + matrix.scales_offset();
        pack({.data = values.data(), .rows = matrix.shape.rows, .cols = matrix.shape.cols}, panels);
      }
      INFO(name << ", format " << static_cast<int>(format));
      CHECK(std::equal(expected.begin(), expected.end(),
                       model.weights.memory().pool(pools::kPackedWeights, layout.packed_bytes())));
    }
  }
}

TEST_CASE("weights that are cut short or not finite are refused by name as they load", "[loading]") {
  const ExportedModels models(GENERATE("llama", "gpt2"));
  const auto backend = make_cpu_backend();
  const std::string whole = models.read("bf16/model.safetensors");
  const TensorEntry largest =
      std::ranges::max(read_safetensors_header(ZstdReader(models / "bf16/model.safetensors")).tensors, {},
                       &TensorEntry::bytes);
  std::string bytes = whole;
  bytes.replace(largest.offset + largest.bytes - 2, 2, "\xff\xff");
  const Path file = models.write("bf16/model.safetensors", bytes);
  CHECK_THROWS_WITH(load_language_model(ModelSource(models / "bf16"), *backend),
                    contains(largest.name + " holds NaN or infinity"));

  models.write("bf16/model.safetensors", whole);
  const ModelSource opened(models / "bf16");
  resize_file(file, whole.size() / 2);
  CHECK_THROWS_WITH(load_language_model(opened, *backend), contains("is damaged or cut short"));
}

TEST_CASE("the memory check counts the weights as they are held and names a format that fits", "[loading]") {
  const ExportedModels models("llama");
  const ModelSource source(models / "bf16");
  DisguisedCpu backend;
  const auto bytes_as = [&](WeightFormat format) {
    return load_language_model(source, backend, format).weights.bytes();
  };
  const int64_t bf16 = bytes_as(WeightFormat::bf16);
  const int64_t q8 = bytes_as(WeightFormat::q8);

  backend.claimed.memory_bytes = bf16;
  CHECK(bytes_as(WeightFormat::automatic) == bf16);
  CHECK_THROWS_WITH(bytes_as(WeightFormat::f32), contains("--weights auto they take " + format_bytes(bf16)));
  CHECK_THROWS_WITH(load_language_model(ModelSource(models / "f16"), backend), contains("--weights bf16"));
  backend.claimed.memory_bytes = q8;
  CHECK_THROWS_WITH(bytes_as(WeightFormat::automatic),
                    contains("its weights take " + format_bytes(bf16)) && contains("--weights q8"));
  backend.claimed.memory_bytes = q8 - 1;
  CHECK_THROWS_WITH(bytes_as(WeightFormat::automatic), contains("--weights q4"));
  backend.claimed.memory_bytes = bytes_as(WeightFormat::q4) - 1;
  CHECK_THROWS_WITH(bytes_as(WeightFormat::automatic), !contains("--weights"));
}

TEST_CASE("a device that the host cannot address gets automatic weights in f32", "[loading]") {
  const ExportedModels models("gpt2");
  const ModelSource source(models / "bf16");
  DisguisedCpu device;
  LanguageModel on_host = load_language_model(source, device);
  device.claimed.host_addressable = false;
  LanguageModel on_device = load_language_model(source, device);
  CHECK(on_device.weights.compute() == DType::f32);
  CHECK((uncached_logits(on_device, random_letters(8, 1)) == uncached_logits(on_host, random_letters(8, 1))));
}

}  // namespace
}  // namespace dew::test
