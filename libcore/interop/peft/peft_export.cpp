#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/error.h"
#include "interop/adapter.h"
#include "interop/exporters.h"
#include "interop/hf/hf_files.h"
#include "interop/hf/hf_folder.h"
#include "interop/model_section.h"
#include "model/lora/lora.h"
#include "tokenizer/formats/tokenizer_folder.h"

namespace dew {
namespace {

/// Gathers PEFT's tensors and settings, one of transformers' modules at a time.
class PeftAdapter {
 public:
  PeftAdapter(const Adapter& adapter, const DescribedModel& base, Encoding encoding)
      : adapter_(adapter),
        lora_(adapter.lora()),
        naming_(base.architecture->hf_names),
        ungrouped_(base.config.heads.kv != adapter.model().heads.kv),
        encoding_(encoding),
        config_({{"peft_type", "LORA"},
                 {"task_type", "CAUSAL_LM"},
                 {"base_model_name_or_path", nullptr},
                 {"inference_mode", true},
                 {"r", lora_.rank},
                 {"lora_alpha", lora_.alpha},
                 {"lora_dropout", 0.0},
                 {"bias", "none"},
                 {"fan_in_fan_out", !naming_.transposed.empty()},
                 {"target_modules", Json::array()}}) {
    for (const Piece& piece : pieces_of(base.config, naming_)) {
      const std::string module = piece.name.substr(0, piece.name.rfind('.'));
      const ParameterSpec* weight = adapter.find(piece.weight);
      if (weight == nullptr) continue;  // the export's own, such as a bias of zeros
      add_factors(piece, lora_parts(lora_, *weight), module);
      if (const auto rows = trained_rows_of(lora_, *weight))
        add_rows(rows->name,
                 piece.role == Role::head ? "lm_head" : module);  // as GPT-NeoX's is called once loaded
    }
  }

  const Json& config() const { return config_; }

  void write_weights(const ExportMark& mark, File file) const {
    file.write(serialize({.metadata = mark, .tensors = tensors_}, file.name()));
    file.write(data_);
  }

 private:
  /// The row of dew's weight behind a row of the piece, which may repeat key and value heads.
  int64_t own_row(const Piece& piece, int64_t stored) const {
    const int64_t row = piece.own_row(stored);
    const op::Heads& heads = adapter_.model().heads;
    const int64_t head = row / heads.dim;
    if (!ungrouped_ || piece.weight.find(".qkv.") == std::string::npos || head < heads.query)
      return piece.first_row + row;
    return (heads.query + (head - heads.query) / heads.group()) * heads.dim + row % heads.dim;
  }

  /// A fused module takes the ranks of its parts together, with a B of separate blocks.
  void add_factors(const Piece& piece, std::vector<LoraPart> parts, const std::string& module) {
    std::erase_if(parts, [&](const LoraPart& part) {
      return part.first_row < own_row(piece, 0) || part.first_row > own_row(piece, piece.rows - 1);
    });
    if (parts.empty()) return;

    const int64_t rank = lora_.rank * std::ssize(parts);
    std::vector<float> a;
    std::vector<float> b(piece.rows * rank);
    for (int64_t index = 0; index < std::ssize(parts); ++index) {
      const LoraPart& part = parts[index];
      std::ranges::copy(adapter_.values(part.a.name), std::back_inserter(a));
      const std::span<const float> own_b = adapter_.values(part.b.name);
      for (int64_t row = 0; row < piece.rows; ++row) {
        const int64_t place = own_row(piece, row) - part.first_row;
        if (place < 0 || place >= part.rows()) continue;
        std::copy_n(&own_b[place * lora_.rank], lora_.rank, &b[row * rank + index * lora_.rank]);
      }
    }
    add_tensor(module + ".lora_A.weight", {rank, piece.cols}, a);
    add_tensor(module + ".lora_B.weight", {piece.rows, rank}, b);

    // GPT-2, whose matrices are transposed, has two modules named c_proj.
    const size_t last_dot = module.rfind('.');
    const std::string target =
        module.substr((piece.transposed ? module.rfind('.', last_dot - 1) : last_dot) + 1);
    Json& targets = config_["target_modules"];
    if (std::count(targets.begin(), targets.end(), Json(target)) == 0) targets.push_back(target);
    if (parts.size() == 1) return;
    config_["rank_pattern"][target] = rank;
    config_["alpha_pattern"][target] = lora_.alpha * static_cast<double>(parts.size());
  }

  /// Whatever PEFT calls them, these replace the table's rows.
  void add_rows(const std::string& name, const std::string& module) {
    add_tensor(module + ".token_adapter.trainable_tokens_delta",
               {std::ssize(lora_.tokens), adapter_.model().width}, adapter_.values(name));
    config_["trainable_token_indices"][module.substr(module.rfind('.') + 1)] = lora_.tokens;
  }

  void add_tensor(const std::string& name, std::vector<int64_t> shape, std::span<const float> values) {
    if (!fits(encoding_, values))
      throw DataError("the adapter's {} holds a value that {} cannot hold", name, name_of(encoding_));
    const std::string bytes = encode_values(encoding_, values);
    tensors_.push_back({.name = "base_model.model." + name,
                        .dtype = dtype_names(encoding_).safetensors,
                        .shape = std::move(shape),
                        .bytes = std::ssize(bytes)});
    data_ += bytes;
  }

  const Adapter& adapter_;
  LoraConfig lora_;
  const Naming& naming_;
  bool ungrouped_;
  Encoding encoding_;
  Json config_;
  std::vector<TensorEntry> tensors_;
  std::string data_;
};

void check_positions(const ModelSource& tuned, const ModelSource& base) {
  ModelConfig rotating_as_tuned = base.model_config();
  rotating_as_tuned.rope_theta = tuned.model_config().rope_theta;
  rotating_as_tuned.rope_scaling = tuned.model_config().rope_scaling;
  if (differences(base.model_config(), rotating_as_tuned).empty()) return;
  throw DataError(
      "{}: cannot be exported for PEFT: its RoPE settings differ from its base's, and an adapter cannot say "
      "that; try --format hf",
      tuned.name());
}

/// How PEFT can find the base's folder, without telling where the user's files are: its name on the hub, its
/// path from the working folder, or else only its own name.
std::string shareable_base_name(const ModelSource& base, const Checkpoint& adapter) {
  Path folder = absolute(base.checkpoint().path()).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  std::string entry = folder.parent_path().parent_path().filename();
  if (folder.parent_path().filename() == "snapshots" && entry.starts_with("models--")) {
    entry.erase(0, entry.find("--") + 2);
    const size_t dashes = entry.find("--");
    return dashes == std::string::npos ? entry : entry.replace(dashes, 2, "/");
  }
  std::error_code ignored;
  const Json typed = object_at(parse_json(adapter.info().config, adapter.path().string()), "train")
                         .value("init_from", Json());
  if (typed.is_string()) {
    const Path path = typed.get<std::string>();
    if (path.is_relative() && equivalent(path, folder, ignored)) return path;
  }
  const Path inside = relative(folder, ignored);
  if (!inside.empty() && *inside.begin() != "..") return inside;
  const Json repository = read_optional_object(folder / kFetchRecord).value("repository", Json());
  return repository.is_string() ? repository.get<std::string>() : folder.filename().string();
}

}  // namespace

const Architecture& export_peft(const ModelSource& whole, const Checkpoint& adapter, const ModelSource& base,
                                Encoding encoding, const Path& folder) {
  check_positions(whole, base);
  const DescribedModel model = choose_architecture(base, ExportFormat::hf);
  const Adapter own(adapter);
  const PeftAdapter converted(own, model, encoding);
  Json config = converted.config();
  const bool base_is_hf =
      is_directory(base.checkpoint().path()) && is_as_imported(base) &&
      !object_at(parse_json(base.config(), base.name()), kHfSection).contains("multimodal");
  if (base_is_hf) config["base_model_name_or_path"] = shareable_base_name(base, adapter);

  ExportedFiles files = hf_tokenizer_files(whole);
  files["adapter_config.json"] = to_document(config);
  write_export(folder, files, "adapter_model.safetensors",
               [&](const ExportMark& mark, File file) { converted.write_weights(mark, std::move(file)); });
  if (!base_is_hf)
    console::note("transformers needs its base too: dew-ckpt export {} --format hf -o DIR", base.name());
  return *model.architecture;
}

}  // namespace dew
