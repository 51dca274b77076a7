#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/error.h"
#include "interop/exported_tensors.h"
#include "interop/exporters.h"
#include "interop/gguf/gguf_mix.h"
#include "interop/gguf/gguf_tokenizer.h"
#include "interop/hf/hf_files.h"
#include "interop/hf/sentence_settings.h"
#include "io/file/atomic.h"
#include "model/rope_angles.h"

namespace dew {
namespace {

void add_shape(const ExportedModel& model, GgufHeader& header) {
  const ModelConfig& config = model.config;
  const auto key = [&](std::string_view name) {
    return fmt::format("{}.{}", name_of(model.architecture), name);
  };
  header.add_count(key("context_length"), config.context);
  header.add_count(key("embedding_length"), config.width);
  header.add_count(key("block_count"), config.layers);
  header.add_count(key("feed_forward_length"), config.ffn_width);
  header.add_count(key("attention.head_count"), config.heads.query);
  const bool is_rms = config.norm.kind == op::NormKind::rms;
  header.add_real(key(is_rms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon"),
                  config.norm.epsilon);
  if (config.position != Position::rope) return;
  header.add_count(key("vocab_size"), config.vocab_size);
  header.add_count(key("attention.head_count_kv"), config.heads.kv);
  header.add_count(key("attention.key_length"), config.heads.dim);
  header.add_count(key("attention.value_length"), config.heads.dim);
  header.add_count(key("rope.dimension_count"), config.heads.dim);
  header.add_real(key("rope.freq_base"), rope_base(config));
  if (config.rope_scaling.kind != RopeScaling::Kind::linear) return;
  header.add_text(key("rope.scaling.type"), "linear");
  header.add_real(key("rope.scaling.factor"), config.rope_scaling.factor);
}

/// Every key is written, since llama.cpp's own defaults filter the tokens.
void add_sampling(const ModelSource& source, GgufHeader& header) {
  const GenerationDefaults& defaults = source.generation();
  header.add_real("general.sampling.temp", defaults.temperature.value_or(1));
  header.add_integer("general.sampling.top_k", static_cast<int32_t>(defaults.top_k.value_or(0)));
  header.add_real("general.sampling.top_p", defaults.top_p.value_or(1));
  header.add_real("general.sampling.min_p", defaults.min_p.value_or(0));
  header.add_text("general.sampling.sequence", "penalties;temperature;top_k;top_p;min_p");
  if (defaults.repetition_penalty.value_or(1) == 1) return;
  header.add_real("general.sampling.penalty_repeat", defaults.repetition_penalty.value_or(1));
  header.add_integer("general.sampling.penalty_last_n", static_cast<int32_t>(source.model_config().context));
}

void add_pooling(const ModelSource& source, Architecture architecture, GgufHeader& header) {
  const std::optional<SentenceSettings> sentence =
      read_sentence_settings(files_to_export(source), source.name());
  if (!sentence || sentence->poolings.size() != 1) return;
  for (const auto& [pooling, number] :
       {std::pair(Pooling::mean, 1), std::pair(Pooling::first, 2), std::pair(Pooling::last, 3)}) {
    if (pooling == sentence->poolings.front())
      header.add_count(fmt::format("{}.pooling_type", name_of(architecture)), number);
  }
}

/// llama.cpp takes Llama 3's RoPE scaling as a tensor: a divisor for each pair's frequency.
std::vector<float> frequency_divisors(const ModelConfig& config) {
  if (config.rope_scaling.kind != RopeScaling::Kind::llama3) return {};
  ModelConfig plain = config;
  plain.rope_scaling = {};
  std::vector<float> divisors(config.heads.dim / 2);
  for (int64_t pair = 0; pair < std::ssize(divisors); ++pair) {
    divisors[pair] = static_cast<float>(rope_frequency(plain, pair) / rope_frequency(config, pair));
  }
  return divisors;
}

std::vector<ExportedTensor> gguf_tensors(const ExportedModel& model, GgufMix& mix) {
  const Naming naming = model.architecture == Architecture::gpt2 ? Naming::gguf_gpt2 : Naming::gguf_llama;
  std::vector<ExportedTensor> tensors;
  for (const Piece& piece : pieces_of(model.config, naming)) {
    // llama.cpp's Llama uses interleaved RoPE. Its other architectures rotate halves, as dew does.
    tensors.push_back({.piece = piece,
                       .encoding = mix.choose(piece.name, piece.shape()),
                       .interleaved = piece.rotated && model.architecture == Architecture::llama});
  }
  mix.warn_of_fallbacks();
  return tensors;
}

}  // namespace

Architecture export_gguf(const ModelSource& source, Encoding encoding, const Path& path) {
  const ExportedModel model = choose_architecture(source, ExportFormat::gguf);
  if (path == "-") throw UsageError("-o -: name a file, such as model.gguf");
  GgufMix mix(encoding, model.config);
  GgufHeader header;
  header.add_text("general.architecture", name_of(model.architecture));
  header.add_text("general.type", "model");
  header.add_count("general.file_type", mix.file_type());
  header.add_count("general.quantization_version", 2);
  add_sampling(source, header);
  add_pooling(source, model.architecture, header);
  add_shape(model, header);
  add_gguf_tokenizer(source, header);

  std::vector<float> divisors = frequency_divisors(model.config);
  if (!divisors.empty()) header.add_tensor("rope_freqs.weight", {std::ssize(divisors)}, Encoding::f32);
  divisors.resize(round_up(std::ssize(divisors), kGgufAlignment / encoded_bytes(Encoding::f32, 1)));
  const std::vector<ExportedTensor> tensors = gguf_tensors(model, mix);
  for (const ExportedTensor& tensor : tensors) {
    header.add_tensor(tensor.piece.name, tensor.piece.shape(), tensor.encoding);
  }

  AtomicFile output(path);
  output.file().write(header.serialize());
  output.file().write(bytes_of(std::span(divisors)));
  write_tensors(source, model, tensors, kGgufAlignment, output.file());
  output.commit();
  return model.architecture;
}

}  // namespace dew
