#include "interop/export_choice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "interop/gguf/gguf_config.h"
#include "interop/hf/hf_config.h"
#include "interop/hf/hf_files.h"
#include "interop/model_section.h"

namespace dew {
namespace {

constexpr const char* kModelTypeKey = "model_type";

/// A model in one architecture's form. It is exact if there are no faults.
struct Attempt {
  DescribedModel model;
  std::vector<std::string> faults;
};

/// Gives the model the tensors that the other has, where they can be made so as to change nothing.
void add_idle_tensors(ModelConfig& model, const ModelConfig& other) {
  model.bias.qkv |= other.bias.qkv;
  model.bias.attention_out |= other.bias.attention_out;
  model.bias.mlp |= other.bias.mlp;
  if (model.position == Position::none && other.position == Position::learned)
    model.position = other.position;
  if (other.heads.kv == model.heads.query) model.heads.kv = other.heads.kv;
  model.tie_embeddings &= other.tie_embeddings;
}

Attempt attempt(DescribedModel model, ExportFormat format) {
  const Architecture& architecture = *model.architecture;
  const std::string source = fmt::format("the model as {}", architecture.title);
  const bool is_hf = format == ExportFormat::hf;
  Json keys;
  std::vector<std::string> faults = is_hf ? write_hf_config(model, keys) : write_gguf_config(model, keys);
  const ModelConfig read =
      is_hf ? read_hf_config(keys, source).config : read_gguf_config(architecture, keys, source);
  add_idle_tensors(model.config, read);
  std::ranges::move(differences(model.config, read), std::back_inserter(faults));
  return {std::move(model), std::move(faults)};
}

std::vector<const Architecture*> candidates(const ModelConfig& model, const Tokenizer& tokenizer,
                                            ExportFormat format, const Json& own_name) {
  std::vector<const Architecture*> list;
  for (const Architecture& architecture : architectures()) {
    const bool is_own = own_name == architecture.name;
    const bool is_gguf = format == ExportFormat::gguf;
    if (is_gguf && architecture.gguf_keys == nullptr) continue;
    // llama.cpp takes the tokenizer from the file alone.
    if (architecture.suits == nullptr || architecture.suits(model, tokenizer) || (is_own && is_gguf))
      list.insert(is_own ? list.begin() : list.end(), &architecture);
  }
  return list;
}

/// An exact one, or else the first with the fewest faults.
Attempt best_attempt(const ModelConfig& model, const Tokenizer& tokenizer, ExportFormat format,
                     const Json& own_name) {
  std::vector<ModelConfig> forms = {simplified(model)};
  if (ModelConfig cut = forms.front();
      format == ExportFormat::gguf && cut.window > 0 && cut.window < cut.context) {
    cut.context = cut.window;
    forms.push_back(simplified(cut));
  }
  std::optional<Attempt> best;
  for (const ModelConfig& form : forms) {
    for (const Architecture* architecture : candidates(model, tokenizer, format, own_name)) {
      Attempt next = attempt({architecture, form}, format);
      if (next.faults.empty()) return next;
      if (!best || next.faults.size() < best->faults.size()) best = std::move(next);
    }
  }
  return std::move(best).value_or(Attempt{});
}

}  // namespace

DescribedModel choose_architecture(const ModelSource& source, ExportFormat format) {
  const Json own_name =
      object_at(parse_json(source.config(), source.name()), kHfSection).value(kModelTypeKey, Json());
  const auto best_in = [&](ExportFormat wanted) {
    return best_attempt(source.model_config(), source.tokenizer(), wanted, own_name);
  };
  Attempt best = best_in(format);
  if (best.faults.empty()) return std::move(best.model);
  const bool is_gguf = format == ExportFormat::gguf;
  throw DataError("{}: cannot be exported {}: the nearest architecture is {}, in which {}{}", source.name(),
                  is_gguf ? "as GGUF" : "for transformers", best.model.architecture->title,
                  fmt::join(best.faults, ", and "),
                  is_gguf && best_in(ExportFormat::hf).faults.empty() ? "; try --format hf" : "");
}

void keep_architecture(const DescribedModel& model, const Tokenizer& tokenizer, ExportFormat format,
                       Json& hf_section) {
  const auto chosen = [&](const Json& name) {
    return best_attempt(model.config, tokenizer, format, name).model.architecture;
  };
  const Json name = model.architecture->name;
  if (chosen(name) != chosen({})) hf_section[kModelTypeKey] = name;
}

}  // namespace dew
