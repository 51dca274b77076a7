#include "interop/gguf/gguf_config.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/printable.h"
#include "interop/foreign_settings.h"
#include "interop/gguf/gguf_file.h"
#include "interop/gguf/gguf_mapper.h"

namespace dew {
namespace {

/// More than any model has of its own keys, or of entries in one.
constexpr int64_t kMaxGgufSettings = 2048;

const Architecture& gguf_architecture(const GgufFile& file) {
  if (file.find<std::string>("general.type") == "adapter") {
    throw DataError("{}: is an adapter for llama.cpp; merge it into its base with llama-export-lora",
                    file.path().string());
  }
  const auto name = file.get<std::string>("general.architecture");
  std::set<std::string_view> names;
  for (const Architecture& known : architectures()) {
    if (known.gguf_keys == nullptr) continue;
    if (known.gguf_name == name) return known;
    names.insert(known.gguf_name);
  }
  file.refuse("general.architecture",
              fmt::format("is {}, but dew reads only {}", shown(name), fmt::join(names, ", ")));
}

Json gguf_value(const GgufFile& file, const std::string& key) {
  const GgufKeys::Value& value = file.at(key);
  const auto as = [&]<class T>(const T&) {
    return value.is_array ? Json(file.get<std::vector<T>>(key)) : Json(file.get<T>(key));
  };
  if (value.count > kMaxGgufSettings || value.type == GgufType::array) return "a long or nested list";
  if (value.type == GgufType::text) return as(std::string());
  if (value.type == GgufType::boolean) return as(false);
  if (value.type == GgufType::f32 && !value.is_array)
    return shortest(static_cast<float>(file.get<double>(key)));
  return value.type == GgufType::f32 || value.type == GgufType::f64 ? as(0.0) : as(int64_t{});
}

Json rope_tensor_values(const std::string& name, const ForeignTensor& tensor) {
  if (tensor.encoding != Encoding::f32 || tensor.shape.size() != 1 || tensor.shape.front() > kMaxGgufSettings)
    throw DataError("{}: the tensor {} must be a short vector in F32", tensor.extent.file->name().string(),
                    name);
  std::vector<float> values(tensor.shape.front());
  std::string bytes(encoded_bytes(Encoding::f32, std::ssize(values)), 0);
  tensor.extent.open(tensor.start)->read(bytes);
  decode_values(Encoding::f32, bytes, values);
  Json list = Json::array();
  for (const float value : values) list.push_back(shortest(value));
  return list;
}

Json gguf_settings(const GgufFile& file, const std::string& prefix) {
  Json settings = Json::object();
  const auto add = [&](const std::string& key, Json value) {
    if (std::ssize(settings) == kMaxGgufSettings)
      throw DataError("{}: has more settings than any model that dew reads", file.path().string());
    settings[key] = std::move(value);
  };
  for (const std::string& key : file.keys()) {
    if (key.starts_with(prefix) && !is_gguf_tensor_setting(key))
      add(key.substr(prefix.size()), gguf_value(file, key));
  }
  const ForeignTensors& tensors = file.tensors();
  for (const auto& [name, tensor] : tensors) {
    if (is_rope_tensor(name)) add(name, rope_tensor_values(name, tensor));
    if (name == "output.weight" || name.starts_with("blk.0.")) add(name, true);
  }
  const auto embedding = tensors.find("token_embd.weight");
  if (embedding == tensors.end() || embedding->second.shape.empty())
    throw DataError("{}: has no tensor token_embd.weight, so holds no language model", file.path().string());
  settings[embedding->first] = embedding->second.shape.front();
  return settings;
}

}  // namespace

bool is_gguf_tensor_setting(std::string_view name) {
  return name.ends_with(".weight") || name.ends_with(".bias");
}

bool is_rope_tensor(std::string_view name) {
  return name == "rope_freqs.weight" || name == "rope_factors_long.weight" ||
         name == "rope_factors_short.weight";
}

ModelConfig read_gguf_config(const Architecture& architecture, const Json& settings,
                             const std::string& source) {
  ModelConfig model = architecture.with_block({});
  const std::string name(architecture.gguf_name);
  read_foreign_settings({{name, settings}}, source, [&](Settings& file) {
    file.section(name, [&](Settings& own) {
      GgufMapper keys(own, settings);
      architecture.gguf_keys(keys, model);
    });
  });
  return model;
}

DescribedModel read_gguf_config(const GgufFile& file) {
  const Architecture& architecture = gguf_architecture(file);
  const Json settings = gguf_settings(file, fmt::format("{}.", architecture.gguf_name));
  return {&architecture, read_gguf_config(architecture, settings, file.path())};
}

std::vector<std::string> write_gguf_config(const DescribedModel& model, Json& settings) {
  const Architecture& architecture = *model.architecture;
  settings = Json::object();
  ModelConfig values = architecture.with_block(model.config);
  GgufMapper keys(settings);
  architecture.gguf_keys(keys, values);
  return keys.faults();
}

}  // namespace dew
