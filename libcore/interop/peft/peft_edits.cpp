#include "interop/peft/peft_edits.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/printable.h"
#include "interop/export_choice.h"
#include "interop/hf/hf_tensors.h"

namespace dew {
namespace {

struct SavedTensor {
  std::string name;  // in the file
  ForeignTensor tensor;
};

/// What an adapter holds for one of transformers' parameters.
struct SavedParameter {
  std::string module;
  std::optional<SavedTensor> own;  // replaces it
  std::optional<SavedTensor>
      wrapped;  // the parameter inside PEFT's wrapper, which matters if there is no `own`
  std::optional<SavedTensor> a;
  std::optional<SavedTensor> b;
  std::optional<SavedTensor> token_rows;
  std::vector<int64_t> tokens;
  bool is_embedding_lora = false;  // the update is the transpose of B A

  const std::optional<SavedTensor>& replacement() const { return own ? own : wrapped; }
};

using SavedSlot = std::optional<SavedTensor> SavedParameter::*;

struct PeftSuffix {
  std::string_view stored;
  std::string_view parameter;
  SavedSlot slot;
};

/// The first that matches counts.
constexpr auto kPeftSuffixes = std::to_array<PeftSuffix>({
    {".lora_A.weight", ".weight", &SavedParameter::a},
    {".lora_B.weight", ".weight", &SavedParameter::b},
    {".lora_B.bias", ".bias", &SavedParameter::b},
    {".lora_embedding_A", ".weight", &SavedParameter::a},
    {".lora_embedding_B", ".weight", &SavedParameter::b},
    {".trainable_tokens_delta", ".weight", &SavedParameter::token_rows},
    {".weight", ".weight", &SavedParameter::own},
    {".bias", ".bias", &SavedParameter::own},
});

/// Whether `name` had the part.
bool erase_name_part(std::string& name, std::string_view part) {
  const size_t start = name.find(fmt::format(".{}.", part));
  if (start != std::string::npos) name.erase(start, part.size() + 1);
  return start != std::string::npos;
}

/// A base from a GGUF file may have settings, such as its RoPE's, that only GGUF can express.
DescribedModel as_published(const ModelSource& base) {
  try {
    return choose_architecture(base, ExportFormat::hf);
  } catch (const DataError&) {
    try {
      return choose_architecture(base, ExportFormat::gguf);
    } catch (const DataError&) {
      throw DataError("{}: has no architecture of transformers, so no PEFT adapter is for it", base.name());
    }
  }
}

class PeftEditor {
 public:
  PeftEditor(const Path& file, const PeftConfig& config, const ModelSource& base)
      : file_(file),
        config_(config),
        base_(base),
        published_(as_published(base)),
        edits_{.model = base.model_config()} {
    for (auto& [name, tensor] : read_safetensors_tensors(file)) add_saved({name, std::move(tensor)});
    if (saved_.empty())
      throw DataError("{}: holds no tensors of the model; save the adapter again", file.string());
  }

  PeftEdits finish(int64_t ids) {
    ModelConfig& model = edits_.model;
    model.tie_embeddings = false;
    const std::vector<Piece> untied = pieces_of(model, published_.architecture->hf_names);
    SavedParameter& embedding = saved_[untied.front().name];
    SavedParameter& head = saved_[std::ranges::find(untied, Role::head, &Piece::role)->name];
    model.vocab_size = vocabulary_rows(embedding, head, ids);
    const bool stays_tied = base_.model_config().tie_embeddings && share_tied(embedding, head);
    // In an architecture without grouped heads, the base was exported with its key and value heads repeated.
    if (edits_attention_inputs(untied)) model.heads.kv = published_.config.heads.kv;

    for (Piece piece : pieces_of(model, published_.architecture->hf_names)) {
      const auto found = saved_.find(piece.name);
      if (found == saved_.end()) continue;
      const bool is_per_token = &found->second == &embedding || &found->second == &head;
      if (is_per_token) piece.rows = saved_rows(found->second).value_or(piece.rows);
      if (piece.role != Role::head || !stays_tied) place(piece, found->second, is_per_token);
      found->second = {};
    }
    for (const auto& [name, left] : saved_) {
      for (const auto& saved : {left.replacement(), left.a, left.b, left.token_rows}) {
        if (saved) refuse_unplaced(*saved);
      }
    }
    model.tie_embeddings = stays_tied;
    return std::move(edits_);
  }

 private:
  [[noreturn]] void refuse(const SavedTensor& saved, std::string_view fault) const {
    throw DataError("{}: the tensor {:.200} {}", file_.string(), printable(saved.name), fault);
  }

  [[noreturn]] void refuse_unplaced(const SavedTensor& saved) const {
    refuse(saved, fmt::format("has no place in {}, a {} model; give the adapter's own base with --base",
                              base_.name(), published_.architecture->title));
  }

  void add_saved(SavedTensor saved) {
    constexpr std::string_view kPrefix = "base_model.model.";
    std::string name = saved.name.substr(saved.name.starts_with(kPrefix) ? kPrefix.size() : 0);
    bool is_wrapped = erase_name_part(name, "base_layer");
    is_wrapped |= erase_name_part(name, "original_module");
    for (const char* part : {"token_adapter", "modules_to_save.default", "modules_to_save"})
      erase_name_part(name, part);
    const auto suffix = std::ranges::find_if(
        kPeftSuffixes, [&](const PeftSuffix& each) { return name.ends_with(each.stored); });
    if (suffix == kPeftSuffixes.end()) refuse(saved, "is of no kind that a LoRA has");
    name.resize(name.size() - suffix->stored.size());
    const std::optional<std::string> parameter_name = name_in_model(
        name + std::string(suffix->parameter), published_.architecture->hf_names, /*is_multimodal=*/true);
    if (!parameter_name) return;
    if (!saved.tensor.encoding)
      refuse(saved, fmt::format("is {}; save the adapter in f32, f16 or bf16", shown(saved.tensor.dtype)));

    SavedParameter& parameter = saved_[*parameter_name];
    parameter.module = name;
    parameter.is_embedding_lora |= suffix->stored.starts_with(".lora_embedding");
    if (suffix->slot == &SavedParameter::token_rows) parameter.tokens = config_.tokens_of(name);
    parameter.*(is_wrapped && suffix->slot == &SavedParameter::own ? &SavedParameter::wrapped
                                                                   : suffix->slot) = std::move(saved);
  }

  /// How many rows an embedding or head had in training, where its tensors show that.
  static std::optional<int64_t> saved_rows(const SavedParameter& parameter) {
    const bool is_across = !parameter.replacement() && parameter.is_embedding_lora;
    const auto& saved = parameter.replacement() ? parameter.replacement()
                        : is_across             ? parameter.a
                                                : parameter.b;
    if (!saved || saved->tensor.shape.size() != 2) return std::nullopt;
    return saved->tensor.shape[is_across ? 1 : 0];
  }

  int64_t vocabulary_rows(const SavedParameter& embedding, const SavedParameter& head, int64_t ids) const {
    const int64_t base_rows = base_.model_config().vocab_size;
    int64_t most = 0;
    for (const SavedParameter* parameter : {&embedding, &head}) {
      const std::optional<int64_t> rows = saved_rows(*parameter);
      if (rows && *rows < std::min(ids, base_rows)) {
        throw DataError(
            "{}: its {} has {} rows, but the tokenizer has {} ids; give the adapter's own base with --base",
            file_.string(), shown(parameter->module), *rows, ids);
      }
      most = std::max(most, rows.value_or(0));
    }
    return std::max(ids, most > 0 ? most : base_rows);
  }

  /// Gives each of a tied pair what PEFT would load into their one parameter. Returns whether they stay
  /// equal.
  bool share_tied(SavedParameter& embedding, SavedParameter& head) const {
    const auto shared_by = [&](const SavedParameter& parameter) {
      return config_.saves_copy_of(parameter.module) ? parameter.wrapped : parameter.replacement();
    };
    if (!head.replacement()) head.wrapped = shared_by(embedding);
    if (!embedding.replacement()) embedding.wrapped = shared_by(head);
    if (embedding.token_rows) {
      head.token_rows = embedding.token_rows;
      head.tokens = embedding.tokens;
    }
    if (embedding.a || embedding.b || head.a || head.b || (head.token_rows && !embedding.token_rows))
      return false;
    const auto& first = embedding.replacement();
    const auto& second = head.replacement();
    if (!first || !second) return !first && !second;
    return first->name == second->name || have_same_bytes(first->tensor.extent, second->tensor.extent);
  }

  bool edits_attention_inputs(const std::vector<Piece>& pieces) const {
    return std::ranges::any_of(pieces, [&](const Piece& piece) {
      return saved_.contains(piece.name) && piece.weight.find(".qkv.") != std::string::npos;
    });
  }

  void place_tensor(Piece piece, std::string weight, const SavedTensor& saved) {
    if (saved.tensor.shape != piece.shape()) {
      refuse(saved,
             fmt::format(
                 "has the shape {:.100}, but {} and {} call for {}; give the adapter's own base with --base",
                 fmt::format("{}", saved.tensor.shape), base_.name(), kPeftConfigFile, piece.shape()));
    }
    piece.name = saved.name;
    piece.weight = std::move(weight);
    edits_.tensors.push_back({std::move(piece), saved.tensor});
  }

  void place(const Piece& piece, const SavedParameter& parameter, bool is_per_token) {
    if (const auto& replacement = parameter.replacement()) {
      place_tensor(piece, piece.weight, *replacement);
      edits_.weights[piece.weight].replaced_rows += piece.rows;
    }
    if (const auto& rows = parameter.token_rows) {
      if (!is_per_token) refuse_unplaced(*rows);
      place_tokens(piece, *rows, parameter.tokens);
    }
    if (parameter.a || parameter.b) place_factors(piece, parameter);
  }

  void place_tokens(const Piece& piece, const SavedTensor& rows, const std::vector<int64_t>& tokens) {
    for (const int64_t id : tokens) {
      if (id >= edits_.model.vocab_size) {
        refuse(rows, fmt::format(
                         "has a row for id {}, but there are {} ids; save the adapter's tokenizer beside it",
                         id, edits_.model.vocab_size));
      }
    }
    WeightEdit& edit = edits_.weights[piece.weight];
    edit.tokens = tokens;
    edit.token_rows = piece.name + " tokens";
    place_tensor({.rows = std::ssize(tokens), .cols = piece.cols}, edit.token_rows, rows);
  }

  /// A and B have the same shapes whatever fan_in_fan_out says. It tells only how the base is stored.
  void place_factors(const Piece& piece, const SavedParameter& parameter) {
    const bool is_bias = piece.name.ends_with(".bias");
    const SavedTensor& either = parameter.b ? *parameter.b : parameter.a.value();
    if ((piece.role == Role::vector) != is_bias ||
        (piece.role == Role::embedding) != parameter.is_embedding_lora)
      refuse_unplaced(either);
    if (!is_bias && !(parameter.a && parameter.b))
      refuse(either, "lacks its other factor; save the adapter again");
    const LowRankUpdate update{.left = piece.name + " left",
                               .right = is_bias ? "" : piece.name + " right",
                               .first_row = piece.first_row,
                               .rows = piece.rows,
                               .rank = is_bias ? 1 : config_.rank_of(parameter.module),
                               .scale = config_.scale_of(parameter.module)};
    const bool transposed = parameter.is_embedding_lora;
    Piece left = piece;
    left.cols = update.rank;
    left.transposed = transposed;
    left.offset = 0;
    place_tensor(left, update.left, (transposed ? parameter.a : parameter.b).value());
    if (!is_bias) {
      place_tensor({.rows = update.rank, .cols = piece.cols, .transposed = transposed}, update.right,
                   (transposed ? parameter.b : parameter.a).value());
    }
    edits_.weights[piece.weight].updates.push_back(update);
  }

  const Path& file_;
  const PeftConfig& config_;
  const ModelSource& base_;
  DescribedModel published_;
  std::map<std::string, SavedParameter> saved_;  // by the name that a Piece has
  PeftEdits edits_;
};

}  // namespace

PeftEdits read_peft_edits(const Path& file, const PeftConfig& config, const ModelSource& base, int64_t ids) {
  return PeftEditor(file, config, base).finish(ids);
}

}  // namespace dew
