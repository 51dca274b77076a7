#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/console.h"
#include "base/error.h"
#include "interop/exported_tensors.h"
#include "interop/exporters.h"
#include "interop/gguf/gguf_config.h"
#include "interop/gguf/gguf_mix.h"
#include "interop/gguf/gguf_tokenizer.h"
#include "interop/hf/hf_files.h"
#include "interop/hf/sentence_settings.h"
#include "io/file/atomic.h"

namespace dew {
namespace {

/// Returns the bytes of the tensors among them, which come first in the file.
std::string add_settings(const DescribedModel& model, GgufHeader& header) {
  Json settings;
  write_gguf_config(model, settings);
  std::string tensors;
  for (const auto& entry : settings.items()) {
    const Json& value = entry.value();
    if (is_rope_tensor(entry.key())) {
      const auto factors = value.get<std::vector<float>>();
      header.add_tensor(entry.key(), {std::ssize(factors)}, Encoding::f32);
      tensors += bytes_of(std::span(factors));
      tensors.resize(round_up(std::ssize(tensors), kGgufAlignment));
    }
    if (is_gguf_tensor_setting(entry.key())) continue;
    const std::string key = fmt::format("{}.{}", model.architecture->gguf_name, entry.key());
    if (value.is_string()) header.add_text(key, value.get<std::string>());
    if (value.is_boolean()) header.add_flag(key, value.get<bool>());
    if (value.is_number_integer()) header.add_count(key, value.get<int64_t>());
    if (value.is_number_float()) header.add_real(key, value.get<double>());
  }
  return tensors;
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

void add_pooling(const ModelSource& source, const Architecture& architecture, GgufHeader& header) {
  const std::optional<SentenceSettings> sentence =
      read_sentence_settings(files_to_export(source), source.name());
  if (!sentence || sentence->poolings.size() != 1) return;
  for (const auto& [pooling, number] :
       {std::pair(Pooling::mean, 1), std::pair(Pooling::first, 2), std::pair(Pooling::last, 3)}) {
    if (pooling == sentence->poolings.front())
      header.add_count(fmt::format("{}.pooling_type", architecture.gguf_name), number);
  }
}

std::vector<ExportedTensor> gguf_tensors(const DescribedModel& model, GgufMix& mix) {
  std::vector<ExportedTensor> tensors;
  for (const Piece& piece : pieces_of(model.config, model.architecture->gguf_names))
    tensors.push_back({.piece = piece, .encoding = mix.choose(piece.name, piece.shape())});
  mix.warn_of_fallbacks();
  return tensors;
}

}  // namespace

const Architecture& export_gguf(const ModelSource& source, Encoding encoding, const Path& path) {
  const DescribedModel model = choose_architecture(source, ExportFormat::gguf);
  if (path == "-") throw UsageError("-o -: name a file, such as model.gguf");
  if (model.config.context < source.model_config().context) {
    console::warn(
        "{}: llama.cpp would not apply its sliding window, so the file's context is cut from {} to {}",
        source.name(), source.model_config().context, model.config.context);
  }
  GgufMix mix(encoding, model.config);
  GgufHeader header;
  header.add_text("general.architecture", model.architecture->gguf_name);
  header.add_text("general.type", "model");
  header.add_count("general.file_type", mix.file_type());
  header.add_count("general.quantization_version", 2);
  add_sampling(source, header);
  add_pooling(source, *model.architecture, header);
  const std::string rope_tensors = add_settings(model, header);
  add_gguf_tokenizer(source, header);

  const std::vector<ExportedTensor> tensors = gguf_tensors(model, mix);
  for (const ExportedTensor& tensor : tensors) {
    header.add_tensor(tensor.piece.name, tensor.piece.shape(), tensor.encoding);
  }

  AtomicFile output(path);
  output.file().write(header.serialize());
  output.file().write(rope_tensors);
  write_tensors(source, model, tensors, kGgufAlignment, output.file());
  output.commit();
  return *model.architecture;
}

}  // namespace dew
