#pragma once

#include "interop/encoder_architecture.h"
#include "interop/gguf/gguf_mapper.h"
#include "interop/hf/hf_mapper.h"

namespace dew {

/// Layer norm, a plain MLP and biases, which other architectures took from GPT-2.
void gpt2_block(ModelConfig& model);

Architecture describe_gemma2();
Architecture describe_gemma3();
Architecture describe_gpt2();
Architecture describe_gpt_neox();
Architecture describe_granite();
Architecture describe_llama();
Architecture describe_mistral();
Architecture describe_olmo2();
Architecture describe_phi3();
Architecture describe_qwen2();
Architecture describe_qwen3();
Architecture describe_smollm3();
Architecture describe_starcoder2();

EncoderArchitecture describe_bert();
EncoderArchitecture describe_distilbert();
EncoderArchitecture describe_dinov2();
EncoderArchitecture describe_vit();

}  // namespace dew
