#include "interop/gguf/gguf_mix.h"

#include <charconv>

#include "base/console.h"
#include "base/error.h"

namespace dew {
namespace {

/// Q4_K_M spends more bits on the first and last eighth of the layers, and on every third between them.
bool gets_more_bits(int64_t layer, int64_t layers) {
  const int64_t eighth = layers / 8;
  return layer < eighth || layer >= 7 * layers / 8 || (layer - eighth) % 3 == 2;
}

/// The type with at least as many bits and smaller blocks.
Encoding fallback_for(Encoding encoding) {
  switch (encoding) {
    case Encoding::q4_k: return Encoding::q5_0;
    case Encoding::q5_k: return Encoding::q5_1;
    case Encoding::q6_k: return Encoding::q8_0;
    default: return Encoding::f16;
  }
}

}  // namespace

int64_t GgufMix::file_type() const {
  switch (main_) {
    case Encoding::f32: return 0;
    case Encoding::f16: return 1;
    case Encoding::q4_0: return 2;
    case Encoding::q8_0: return 7;
    case Encoding::q4_k: return 15;
    case Encoding::q6_k: return 18;
    case Encoding::bf16: return 32;
    default: throw InternalError("no mix is mostly {}", name_of(main_));
  }
}

Encoding GgufMix::preferred(std::string_view name) const {
  if (bits_of(main_) >= 8) return main_;
  if (name == "output.weight" || (name == "token_embd.weight" && config_.tie_embeddings))
    return Encoding::q6_k;
  constexpr std::string_view kBlock = "blk.";
  if (main_ != Encoding::q4_k || !name.starts_with(kBlock)) return main_;
  int64_t layer = 0;
  std::from_chars(name.data() + kBlock.size(), name.data() + name.size(), layer);
  const bool has_values = name.ends_with(".attn_v.weight") || name.ends_with(".attn_qkv.weight");
  if ((has_values || name.ends_with(".ffn_down.weight")) && gets_more_bits(layer, config_.layers))
    return Encoding::q6_k;
  // llama.cpp knows a 70B model by these. Its value matrices are small, so a fifth bit costs little.
  return has_values && config_.layers == 80 && config_.heads.kv < config_.heads.query ? Encoding::q5_k
                                                                                      : main_;
}

Encoding GgufMix::choose(std::string_view name, const std::vector<int64_t>& shape) {
  // llama.cpp needs biases, norms and position embeddings in f32.
  if (shape.size() < 2 || name == "position_embd.weight") return Encoding::f32;
  const Encoding wanted = preferred(name);
  Encoding chosen = wanted;
  while (shape.back() % block_size(chosen) != 0) chosen = fallback_for(chosen);
  if (chosen != wanted) ++fallbacks_[{wanted, chosen}];
  return chosen;
}

void GgufMix::warn_of_fallbacks() const {
  for (const auto& [types, count] : fallbacks_) {
    const auto [wanted, chosen] = types;
    console::warn(
        "{0} stands in for {1} in {2} of the matrices: {1} needs rows that are a multiple of {3} long",
        name_of(chosen), name_of(wanted), count, block_size(wanted));
  }
}

}  // namespace dew
