#include "interop/architecture.h"

#include <algorithm>
#include <array>

#include "interop/architectures/descriptions.h"

namespace dew {

ModelConfig Architecture::with_block(ModelConfig model) const {
  model.norm.kind = op::NormKind::rms;
  model.gated = true;
  if (block != nullptr) block(model);
  return model;
}

std::span<const Architecture> architectures() {
  static const std::array kAll = {
      describe_qwen3(),   describe_qwen2(),      describe_llama(),   describe_mistral(), describe_granite(),
      describe_smollm3(), describe_phi3(),       describe_olmo2(),   describe_gemma2(),  describe_gemma3(),
      describe_gpt2(),    describe_starcoder2(), describe_gpt_neox()};
  return kAll;
}

std::span<const EncoderArchitecture> encoder_architectures() {
  static const std::array kAll = {describe_bert(), describe_distilbert(), describe_vit(), describe_dinov2()};
  return kAll;
}

const EncoderArchitecture* find_encoder_architecture(std::string_view name) {
  const auto found = std::ranges::find(encoder_architectures(), name, &EncoderArchitecture::name);
  return found == encoder_architectures().end() ? nullptr : &*found;
}

}  // namespace dew
