#include "interop/tensor_names.h"

#include <algorithm>

#include "base/error.h"
#include "model/text_transformer.h"

namespace dew {
namespace {

/// "blocks.3.mlp.down.bias" is {"3.", "mlp.down", ".bias"}.
struct ParsedName {
  explicit ParsedName(std::string_view name) : suffix(name.substr(name.rfind('.'))) {
    name.remove_suffix(suffix.size());
    if (constexpr std::string_view kBlocks = "blocks."; name.starts_with(kBlocks)) {
      name.remove_prefix(kBlocks.size());
      layer = name.substr(0, name.find('.') + 1);
    }
    module = name.substr(layer.size());
  }

  std::string_view layer, module, suffix;
};

struct ModuleRows {
  std::string_view module;
  int64_t first_row = 0;
  int64_t rows = 0;
};

/// The module whole, or its parts where the format does not fuse them.
std::vector<ModuleRows> stored_modules(std::string_view module, int64_t rows, const op::Heads& heads,
                                       const Naming& naming) {
  const bool is_split = !naming.modules.contains(module);
  if (is_split && module == "mlp.gate_up") return {{"mlp.gate", 0, rows / 2}, {"mlp.up", rows / 2, rows / 2}};
  if (!is_split || module != "attention.qkv") return {{module, 0, rows}};
  const int64_t keys = heads.kv * heads.dim;
  return {{"attention.q", 0, heads.query_width()},
          {"attention.k", heads.key_offset(0), keys},
          {"attention.v", heads.value_offset(0), keys}};
}

std::string stored_name(const ParsedName& name, std::string_view module, const Naming& naming) {
  const auto found = naming.modules.find(module);
  if (found == naming.modules.end()) throw InternalError("{} has no name in the other format", module);
  return fmt::format("{}{}{}{}{}", std::ranges::count(naming.heads, module) > 0 ? "" : naming.base,
                     name.layer.empty() ? "" : naming.blocks, name.layer, found->second,
                     naming.suffix != nullptr ? naming.suffix(module, name.suffix == ".bias") : name.suffix);
}

/// A vision transformer's patches pass through a convolution, and its tokens have a batch dimension.
std::vector<int64_t> vision_shape(std::string_view module, const ParameterSpec& spec,
                                  const ModelConfig& config) {
  if (!config.grid || spec.role == Role::vector) return {};
  if (module == "patch_embedding")
    return {config.width, config.grid->image.channels, config.grid->side, config.grid->side};
  if (module == "class_token" || module == "position_embedding") return {1, spec.shape.rows, config.width};
  return {};
}

}  // namespace

Naming Naming::with(std::initializer_list<Modules::value_type> changes) const {
  Naming changed = *this;
  for (const auto& [module, name] : changes) changed.modules[module] = name;
  return changed;
}

Naming Naming::with_order(RowOrder rows) const {
  Naming changed = *this;
  changed.order = rows;
  return changed;
}

Naming Naming::with_gain_offset(float offset) const {
  Naming changed = *this;
  changed.gain_offset = offset;
  return changed;
}

Naming hf_llama_names() {
  return {.base = "model.",
          .blocks = "layers.",
          .modules = {{"token_embedding", "embed_tokens"},
                      {"attention_norm", "input_layernorm"},
                      {"attention.q", "self_attn.q_proj"},
                      {"attention.k", "self_attn.k_proj"},
                      {"attention.v", "self_attn.v_proj"},
                      {"attention.q_norm", "self_attn.q_norm"},
                      {"attention.k_norm", "self_attn.k_norm"},
                      {"attention.out", "self_attn.o_proj"},
                      {"mlp_norm", "post_attention_layernorm"},
                      {"mlp.gate", "mlp.gate_proj"},
                      {"mlp.up", "mlp.up_proj"},
                      {"mlp.down", "mlp.down_proj"},
                      {"final_norm", "norm"},
                      {"head", "lm_head"}}};
}

Naming gguf_llama_names() {
  return {.blocks = "blk.",
          .modules = {{"token_embedding", "token_embd"},
                      {"attention_norm", "attn_norm"},
                      {"attention.q", "attn_q"},
                      {"attention.k", "attn_k"},
                      {"attention.v", "attn_v"},
                      {"attention.q_norm", "attn_q_norm"},
                      {"attention.k_norm", "attn_k_norm"},
                      {"attention.out", "attn_output"},
                      {"mlp_norm", "ffn_norm"},
                      {"mlp.gate", "ffn_gate"},
                      {"mlp.up", "ffn_up"},
                      {"mlp.down", "ffn_down"},
                      {"final_norm", "output_norm"},
                      {"head", "output"}}};
}

std::vector<int64_t> Piece::shape() const {
  if (!stored_shape.empty()) return stored_shape;
  if (role == Role::vector) return {rows};
  return transposed ? std::vector{cols, rows} : std::vector{rows, cols};
}

int64_t Piece::own_row(int64_t stored) const {
  const int64_t head = stored / head_dim;
  const int64_t place = stored % head_dim;
  switch (order) {
    case RowOrder::rope_pairs: return head * head_dim + place / 2 + place % 2 * (head_dim / 2);
    case RowOrder::by_head: return head % 3 * (rows / 3) + head / 3 * head_dim + place;
    default: return stored;
  }
}

int64_t Piece::stored_row(int64_t own) const {
  const int64_t place = own % head_dim;
  switch (order) {
    case RowOrder::rope_pairs: return own - place + place % (head_dim / 2) * 2 + place / (head_dim / 2);
    case RowOrder::by_head: return (own % (rows / 3) - place) * 3 + own / (rows / 3) * head_dim + place;
    default: return own;
  }
}

std::vector<Piece> pieces_of(const ModelConfig& config, const Naming& naming) {
  return pieces_of(language_model_parameters(config), config, naming);
}

std::vector<Piece> pieces_of(std::span<const ParameterSpec> parameters, const ModelConfig& config,
                             const Naming& naming) {
  std::vector<Piece> pieces;
  for (const ParameterSpec& spec : parameters) {
    const ParsedName name(spec.name);
    const bool is_gain = name.module.ends_with("norm") && name.suffix == ".weight";
    for (const ModuleRows& part :
         stored_modules(name.module, spec.dimensions().front(), config.heads, naming)) {
      const bool is_reordered = name.module == "attention.qkv" && part.module != "attention.v";
      pieces.push_back({.name = stored_name(name, part.module, naming),
                        .weight = spec.name,
                        .role = spec.role,
                        .first_row = part.first_row,
                        .rows = part.rows,
                        .cols = spec.role == Role::vector ? 1 : spec.shape.cols,
                        .transposed = std::ranges::count(naming.transposed, spec.role) > 0,
                        .order = is_reordered ? naming.order : RowOrder::plain,
                        .head_dim = config.heads.dim,
                        .offset = is_gain ? naming.gain_offset : 0,
                        .stored_shape = vision_shape(name.module, spec, config)});
    }
  }
  return pieces;
}

}  // namespace dew
