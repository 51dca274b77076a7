#include "interop/architectures/descriptions.h"

namespace dew {
namespace {

void vit_block(ModelConfig& model) {
  gpt2_block(model);
  model.position = Position::learned;
  model.class_token = true;
}

/// The grid's size and its pixels' scale are the image processor's to say.
void vit_keys(HfMapper& keys, ModelConfig& model, int64_t usual_patch, double usual_epsilon) {
  keys.require_heads_fill_width(model);
  keys.layers("num_hidden_layers", model, 12);
  keys.size("hidden_size", model.width, 768);
  keys.size("num_attention_heads", model.heads.query, 12);
  model.heads = {model.heads.query, model.heads.query, model.width / model.heads.query};
  keys.activation("hidden_act", model, "gelu");
  keys.number("layer_norm_eps", model.norm.epsilon, usual_epsilon);
  keys.flag("qkv_bias", model.bias.qkv, true);
  PatchGrid& grid = model.grid ? *model.grid : model.grid.emplace();
  keys.size("patch_size", grid.side, usual_patch);
  keys.size("num_channels", grid.image.channels, 3);
  int64_t size = model.position_grid * grid.side;
  keys.size("image_size", size, 224);
  model.position_grid = size / grid.side;
}

std::string_view vit_suffix(std::string_view module, bool is_bias) {
  if (module == "class_token" || module == "position_embedding") return "";
  return module.ends_with(".scale") ? ".lambda1" : is_bias ? ".bias" : ".weight";
}

Naming vit_names(std::string_view base) {
  return {.base = base,
          .blocks = "encoder.layer.",
          .modules = {{"patch_embedding", "embeddings.patch_embeddings.projection"},
                      {"class_token", "embeddings.cls_token"},
                      {"position_embedding", "embeddings.position_embeddings"},
                      {"attention_norm", "layernorm_before"},
                      {"attention.q", "attention.attention.query"},
                      {"attention.k", "attention.attention.key"},
                      {"attention.v", "attention.attention.value"},
                      {"attention.out", "attention.output.dense"},
                      {"mlp_norm", "layernorm_after"},
                      {"mlp.up", "intermediate.dense"},
                      {"mlp.down", "output.dense"},
                      {"final_norm", "layernorm"},
                      {"label_head", "classifier"}},
          .suffix = vit_suffix,
          .heads = {"label_head"}};
}

}  // namespace

EncoderArchitecture describe_vit() {
  const Architecture trunk{.name = "vit",
                           .title = "ViT",
                           .hf_class = "ViTModel",
                           .block = vit_block,
                           .hf_keys =
                               [](HfMapper& keys, ModelConfig& model) {
                                 vit_keys(keys, model, 16, 1e-12);
                                 keys.size("intermediate_size", model.ffn_width, 3072);
                               },
                           .hf_names = vit_names("vit.")};
  return {trunk, "ViTForImageClassification", /*reads_images=*/true};
}

EncoderArchitecture describe_dinov2() {
  const Architecture trunk{.name = "dinov2",
                           .title = "DINOv2",
                           .hf_class = "Dinov2Model",
                           .block =
                               [](ModelConfig& model) {
                                 vit_block(model);
                                 model.layer_scale = true;
                               },
                           .hf_keys =
                               [](HfMapper& keys, ModelConfig& model) {
                                 int64_t ratio = model.width > 0 ? model.ffn_width / model.width : 0;
                                 vit_keys(keys, model, 14, 1e-6);
                                 keys.size("mlp_ratio", ratio, 4);
                                 model.ffn_width = ratio * model.width;
                                 keys.require_usual("use_swiglu_ffn", "false",
                                                    "the gated MLP of DINOv2's giant model");
                               },
                           .hf_names = vit_names("dinov2.").with({{"attention_norm", "norm1"},
                                                                  {"attention.scale", "layer_scale1"},
                                                                  {"mlp_norm", "norm2"},
                                                                  {"mlp.up", "mlp.fc1"},
                                                                  {"mlp.down", "mlp.fc2"},
                                                                  {"mlp.scale", "layer_scale2"}})};
  return {trunk, "Dinov2ForImageClassification", /*reads_images=*/true, "first_and_mean"};
}

}  // namespace dew
