#include "interop/pytensorforge/ptf_import.h"

#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/error.h"
#include "interop/foreign_settings.h"
#include "interop/hf/generation_defaults.h"
#include "interop/importers.h"
#include "interop/pytensorforge/npz.h"
#include "io/file/sha256.h"

namespace dew {
namespace {

Json read_ptf_model(Settings& settings) {
  const bool tied = settings.boolean("tie_weights", true);
  Json model = {{"family", "gpt2"},
                {"layers", required_size(settings, "n_layers")},
                {"width", required_size(settings, "d_model")},
                {"heads", required_size(settings, "n_heads")},
                {"activation", settings.word("activation", "gelu", {"gelu", "relu", "tanh", "sigmoid"})},
                {"ffn_width", required_size(settings, "ff_dim")},
                {"context", required_size(settings, "context_length")},
                {"norm_eps", settings.number("norm_eps", 1e-5, Settings::kPositive)},
                {"position", settings.word("position_encoding", "learned", {"learned", "rope"})},
                {"tie_embeddings", tied},
                {"bias", tied ? Json::array({"mlp"}) : Json::array({"mlp", "head"})},
                {"vocab_size", required_size(settings, "vocab_size")}};
  if (model["position"] != "rope") return model;
  model["rope_theta"] = settings.number("rope_theta", 10000, {.least = 1});
  const std::string kind = settings.word("rope_scaling", "none", {"none", "linear", "ntk"});
  if (kind == "none") return model;
  model["rope_scaling"] = {{"kind", kind},
                           {"factor", settings.number("rope_scaling_factor", 1, {.least = 1})}};
  return model;
}

Json read_ptf_generation(const Path& path, const Tokenizer& tokenizer) {
  if (!std::filesystem::exists(path)) return Json::object();
  const Json given = read_json_file(path);
  Json section;
  read_foreign_settings(given, path, [&](Settings& settings) {
    section = shared_generation_keys(given);
    if (const Json* ids = settings.raw("stop_token_ids"); ids != nullptr && !ids->empty())
      section["stop_ids"] = *ids;
    if (settings.boolean("stop_on_eos", true)) return;
    console::warn("{}: stop_on_eos is left out; generate with --ignore-eos", path.string());
  });
  read_generation_defaults(section, path, tokenizer.vocab_size());
  return section;
}

std::string_view ptf_suffix(std::string_view module, bool is_bias) {
  if (module.ends_with("embedding")) return ".embedding";
  if (module.ends_with("norm")) return is_bias ? ".beta" : ".gamma";
  if (module.starts_with("attention.")) return "";
  return is_bias ? ".bias" : ".kernel";
}

Naming ptf_names() {
  return {.blocks = "blocks.",
          .modules = {{"token_embedding", "token_emb"},
                      {"position_embedding", "pos_emb"},
                      {"attention_norm", "norm1"},
                      {"attention.q", "attn.Wq"},
                      {"attention.k", "attn.Wk"},
                      {"attention.v", "attn.Wv"},
                      {"attention.out", "attn.Wo"},
                      {"mlp_norm", "norm2"},
                      {"mlp.up", "fc1"},
                      {"mlp.down", "fc2"},
                      {"final_norm", "final_norm"},
                      {"head", "lm_head"}},
          .transposed = {Role::matrix, Role::head},
          .suffix = ptf_suffix};
}

void check_hash(const Path& path, const std::string& expected) {
  File file = File::open_to_read(path);
  Sha256 hash;
  std::string block(1 << 20, 0);
  while (const size_t count = file.read(block)) hash.add({block.data(), count});
  if (hash.finish_hex() == expected) return;
  throw DataError("{}: does not match its SHA-256 in config.json, so it is damaged; export the model again",
                  path.string());
}

}  // namespace

bool is_ptf(const Json& config) {
  return config.contains("weights") && config.contains("format_version");
}

Tokenizer read_ptf_tokenizer(const Path& folder, const Json& config) {
  const Path source = folder / "config.json";
  Path file;
  read_foreign_settings(config, source, [&](Settings& settings) {
    settings.section("tokenizer",
                     [&](Settings& entry) { file = listed_file(source, required_text(entry, "file")); });
  });
  Tokenizer tokenizer = Tokenizer::load(file);
  const Json::json_pointer place("/tokenizer/identity/fingerprint");
  if (!tokenizer.vocabulary().word_level && config.contains(place) &&
      config[place] != tokenizer.fingerprint()) {
    throw DataError("{}: is the tokenizer {}, but the model was exported with {:.40}; put that one back",
                    file.string(), tokenizer.fingerprint(), to_line(config[place]));
  }
  return tokenizer;
}

ForeignModel read_ptf_folder(const Path& folder, const Json& config) {
  const Path source = folder / "config.json";
  Json section;
  Path weights;
  read_foreign_settings(config, source, [&](Settings& settings) {
    settings.word("architecture", "gpt", {"gpt"});
    require_usual(settings, "format_version", 1, "that version of PyTensorForge's format");
    settings.section("model", [&](Settings& entry) { section = read_ptf_model(entry); });
    settings.section("weights", [&](Settings& entry) {
      weights = listed_file(source, required_text(entry, "file"));
      check_hash(weights, required_text(entry, "sha256"));
    });
  });
  const Tokenizer tokenizer = read_ptf_tokenizer(folder, config);
  ForeignModel model =
      describe_model(folder, section, read_ptf_generation(folder / "generation.json", tokenizer), tokenizer,
                     stored_chat_template(to_line(config), source));
  model.naming = ptf_names();
  model.tensors = read_npz(weights);
  return model;
}

}  // namespace dew
