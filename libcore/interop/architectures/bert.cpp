#include "interop/architectures/descriptions.h"

namespace dew {
namespace {

void bert_block(ModelConfig& model) {
  gpt2_block(model);
  model.position = Position::learned;
  model.norm_placement = NormPlacement::post;
}

}  // namespace

/// Also MiniLM, E5 and BGE.
EncoderArchitecture describe_bert() {
  const Architecture trunk{.name = "bert",
                           .title = "BERT",
                           .hf_class = "BertModel",
                           .block = bert_block,
                           .hf_keys =
                               [](HfMapper& keys, ModelConfig& model) {
                                 keys.require_heads_fill_width(model);
                                 keys.sizes(model, {.vocab_size = 30522,
                                                    .layers = 12,
                                                    .width = 768,
                                                    .heads = 12,
                                                    .ffn_width = 3072,
                                                    .context = 512,
                                                    .is_tied = true,
                                                    .has_head_keys = false});
                                 keys.activation("hidden_act", model, "gelu");
                                 keys.number("layer_norm_eps", model.norm.epsilon, 1e-12);
                                 keys.size("type_vocab_size", model.token_types, 2);
                                 keys.require_usual("position_embedding_type", R"("absolute")",
                                                    "relative positions");
                                 keys.require_usual("is_decoder", "false", "BERT as a decoder");
                               },
                           .hf_names = {.base = "bert.",
                                        .blocks = "encoder.layer.",
                                        .modules = {{"token_embedding", "embeddings.word_embeddings"},
                                                    {"type_embedding", "embeddings.token_type_embeddings"},
                                                    {"position_embedding", "embeddings.position_embeddings"},
                                                    {"embedding_norm", "embeddings.LayerNorm"},
                                                    {"attention.q", "attention.self.query"},
                                                    {"attention.k", "attention.self.key"},
                                                    {"attention.v", "attention.self.value"},
                                                    {"attention.out", "attention.output.dense"},
                                                    {"attention_norm", "attention.output.LayerNorm"},
                                                    {"mlp.up", "intermediate.dense"},
                                                    {"mlp.down", "output.dense"},
                                                    {"mlp_norm", "output.LayerNorm"},
                                                    {"pooler", "pooler.dense"},
                                                    {"label_head", "classifier"}},
                                        .heads = {"label_head"}}};
  return {trunk, "BertForSequenceClassification", /*reads_images=*/false, "first", "tanh"};
}

EncoderArchitecture describe_distilbert() {
  const Architecture trunk{
      .name = "distilbert",
      .title = "DistilBERT",
      .hf_class = "DistilBertModel",
      .block = bert_block,
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.require_heads_fill_width(model);
            keys.layers("n_layers", model, 6);
            keys.size("dim", model.width, 768);
            keys.size("n_heads", model.heads.query, 12);
            model.heads = {model.heads.query, model.heads.query, model.width / model.heads.query};
            keys.size("hidden_dim", model.ffn_width, 3072);
            keys.size("max_position_embeddings", model.context, 512);
            keys.size("vocab_size", model.vocab_size, 30522);
            keys.activation("activation", model, "gelu");
            model.norm.epsilon = 1e-12F;
          },
      .hf_names = {.base = "distilbert.",
                   .blocks = "transformer.layer.",
                   .modules = {{"token_embedding", "embeddings.word_embeddings"},
                               {"position_embedding", "embeddings.position_embeddings"},
                               {"embedding_norm", "embeddings.LayerNorm"},
                               {"attention.q", "attention.q_lin"},
                               {"attention.k", "attention.k_lin"},
                               {"attention.v", "attention.v_lin"},
                               {"attention.out", "attention.out_lin"},
                               {"attention_norm", "sa_layer_norm"},
                               {"mlp.up", "ffn.lin1"},
                               {"mlp.down", "ffn.lin2"},
                               {"mlp_norm", "output_layer_norm"},
                               {"pooler", "pre_classifier"},
                               {"label_head", "classifier"}},
                   .heads = {"pooler", "label_head"}}};
  return {trunk, "DistilBertForSequenceClassification", /*reads_images=*/false, "first", "relu"};
}

}  // namespace dew
