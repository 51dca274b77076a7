#include "checkpoint/derived.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "checkpoint/recorded_config.h"
#include "io/file/temporary.h"
#include "io/json/json.h"

namespace dew {
namespace {

constexpr int64_t kSumBlock = 1 << 16;
/// More inputs than this are summed in groups, through a temporary file.
constexpr size_t kMaxOpenInputs = 32;

/// An allowlist: any other key may be a score that no longer applies.
Json part_of_state(const CheckpointInfo& info, std::initializer_list<const char*> keys) {
  const Json whole = info.parsed_state();
  Json part = Json::object();
  for (const char* key : keys) {
    if (whole.contains(key)) part[key] = whole[key];
  }
  return part;
}

MarkerNames markers_of(const Codec& codec) {
  const Tokenizer* tokenizer = codec.find_tokenizer();
  return tokenizer != nullptr ? tokenizer->marker_names() : MarkerNames();
}

/// Those of a decision model, which were fitted for one step's weights. Returns whether it had any.
bool erase_temperatures(Json& config) {
  size_t erased = 0;
  for (size_t type = 0; config.contains("objective") && type < kQuestionTypeNames.size(); ++type)
    erased += config["objective"].erase(temperature_key(type));
  return erased > 0;
}

/// What two models must share for their weights to be averaged.
class ModelIdentity {
 public:
  explicit ModelIdentity(const Checkpoint& checkpoint)
      : file_(checkpoint.path().string()),
        noun_(checkpoint.info().codec.terms().noun),
        fingerprint_(checkpoint.info().codec.fingerprint()),
        markers_(markers_of(checkpoint.info().codec)),
        config_(recorded_config(checkpoint)),
        weights_(checkpoint.weights()) {
    erase_temperatures(config_);
  }

  const std::vector<TensorEntry>& weights() const { return weights_; }

  void require_same(const ModelIdentity& other) const {
    std::vector<std::string> differences;
    list_differences("the " + noun_, fingerprint_, other.fingerprint_, differences);
    list_differences("bos_token", markers_.bos.value_or(""), other.markers_.bos.value_or(""), differences);
    list_differences("eos_token", markers_.eos.value_or(""), other.markers_.eos.value_or(""), differences);
    for (const char* section : {"model", "objective"}) {
      list_differences(section, config_.value(section, Json()), other.config_.value(section, Json()),
                       differences);
    }
    // Independently initialised models have permuted units, so their mean is meaningless.
    if (!init_seed().is_null() && !other.init_seed().is_null())
      list_differences("train.seed", init_seed(), other.init_seed(), differences);
    if (differences.empty() && weights_.size() != other.weights_.size()) {
      list_differences("the number of weights", weights_.size(), other.weights_.size(), differences);
    }
    if (differences.empty()) return;
    throw DataError("{} and {} cannot be averaged: {}; give checkpoints of one model", file_, other.file_,
                    fmt::join(differences, "; "));
  }

 private:
  /// The seed of the weight initialisation; null for a fine-tune.
  Json init_seed() const {
    const Json train = config_.value("train", Json());
    return train.is_object() && train.value("init_from", Json()).is_null() ? train.value("seed", Json())
                                                                           : Json();
  }

  static void list_differences(const std::string& key, const Json& first, const Json& second,
                               std::vector<std::string>& differences) {
    // These two act only in training.
    if (first == second || key == "model.dropout" || key == "model.init") return;
    if (!first.is_object() || !second.is_object()) {
      differences.push_back(fmt::format("{} is {:.80} and {:.80}", key, to_line(first), to_line(second)));
      return;
    }
    Json both = first;
    both.update(second);
    for (const auto& entry : both.items()) {
      list_differences(key + "." + entry.key(), first.value(entry.key(), Json()),
                       second.value(entry.key(), Json()), differences);
    }
  }

  std::string file_;
  std::string noun_;
  std::string fingerprint_;
  MarkerNames markers_;
  Json config_;
  std::vector<TensorEntry> weights_;
};

struct Term {
  int64_t step = 0;
  Path path;
  std::optional<TensorSource> weights;  // set for the first few, which stay open

  auto order() const { return std::tie(step, path); }
};

struct Terms {
  std::vector<Term> all;  // in the order of the sum
  std::vector<TensorEntry> tensors;
  CheckpointInfo latest;
};

/// Keeps only one tokenizer in memory, however many inputs there are.
Terms list_terms(std::span<const Path> inputs, const Opener& open) {
  const ModelIdentity first(open(inputs.front()));
  Terms terms{.tensors = first.weights()};
  size_t latest = 0;
  for (const Path& path : inputs) {
    const Checkpoint checkpoint = open(path);
    const ModelIdentity identity(checkpoint);
    first.require_same(identity);
    Term& term = terms.all.emplace_back(Term{checkpoint.info().step, path, checkpoint.source(terms.tensors)});
    if (terms.all.size() > kMaxOpenInputs) term.weights.reset();
    if (term.order() < terms.all[latest].order()) continue;
    latest = terms.all.size() - 1;
    terms.latest = checkpoint.info();
  }
  std::ranges::stable_sort(terms.all, {}, &Term::order);
  return terms;
}

void write_mean(const Terms& terms, const Opener& open, int64_t chunk_values, CheckpointWriter& writer) {
  const size_t count = terms.all.size();
  Progress progress(
      {.label = "averaging", .unit = "bytes", .total = bytes_in(terms.tensors) * std::ssize(terms.all)});
  std::optional<File> partial_sums;
  if (count > kMaxOpenInputs) partial_sums = create_temporary("the sums of the average");
  std::vector<float> values;
  std::vector<double> sums;
  for (size_t first = 0; first < count; first += kMaxOpenInputs) {
    std::vector<TensorSource> group;
    for (const Term& term : std::span(terms.all).subspan(first, std::min(kMaxOpenInputs, count - first)))
      group.push_back(term.weights ? *term.weights : open(term.path).source(terms.tensors));

    int64_t offset = 0;
    TensorChunks chunks(terms.tensors, chunk_values);
    for (TensorChunk chunk; chunks.next(chunk); offset += std::ssize(bytes_of(std::span(sums)))) {
      sums.assign(chunk.values, -0.0);  // the exact identity of addition: +0 would turn -0 into +0
      if (first > 0) partial_sums->read_at(offset, writable_bytes_of(std::span(sums)));
      for (const TensorSource& source : group) {
        source.read_finite(chunk, values);
        parallel_blocks(chunk.values, kSumBlock, [&](int64_t begin, int64_t end) {
          for (int64_t index = begin; index < end; ++index) sums[index] += values[index];
        });
        progress.advance(std::ssize(bytes_of(std::span(values))));
      }
      if (first + group.size() < count) {
        partial_sums->write_at(offset, bytes_of(std::span(sums)));
        continue;
      }
      std::ranges::transform(sums, values.begin(), [&](double sum) {
        return static_cast<float>(sum / static_cast<double>(count));
      });
      writer.append(values);
    }
  }
}

}  // namespace

void copy_checkpoint(const Checkpoint& checkpoint, const Path& output, bool weights_only) {
  CheckpointInfo info = checkpoint.info();
  if (weights_only && !info.state.empty()) {
    info.state =
        to_line(part_of_state(info, {"tokens", "dataset", "validation_loss", "scores", "averaged_steps"}));
  }
  const TensorSource source = checkpoint.source(weights_only ? checkpoint.weights() : checkpoint.tensors());
  CheckpointWriter writer(output, info, source.tensors);
  Progress progress({.label = "copying", .unit = "bytes", .total = bytes_in(source.tensors)});
  std::vector<float> values;
  TensorChunks chunks(source.tensors);
  for (TensorChunk chunk; chunks.next(chunk);) {
    source.read_finite(chunk, values);
    writer.append(values);
    progress.advance(std::ssize(bytes_of(std::span(values))));
  }
  writer.commit();
}

std::vector<Path> models_by_step(const RunFolder& run) {
  std::vector<Path> paths = run.models();
  if (paths.size() == 1 || paths.back() != run.final_model()) return paths;
  paths.pop_back();
  // It may be an earlier step's, whose checkpoint is gone.
  const std::vector<int64_t> steps = run.steps();
  const int64_t step = Checkpoint(run.final_model()).info().step;
  if (const auto later = std::ranges::lower_bound(steps, step); later == steps.end() || *later != step)
    paths.insert(paths.begin() + (later - steps.begin()), run.final_model());
  return paths;
}

std::vector<int64_t> average_checkpoints(std::span<const Path> inputs, const Path& output,
                                         int64_t chunk_values, const Opener& open) {
  const Terms terms = list_terms(inputs, open);
  std::vector<int64_t> steps(terms.all.size());
  std::ranges::transform(terms.all, steps.begin(), &Term::step);
  Json state = part_of_state(terms.latest, {"tokens"});
  state["averaged_steps"] = steps;
  CheckpointInfo info = terms.latest;
  info.state = to_line(state);
  info.other_metadata.clear();
  if (Json config = parse_json(info.config, "the config"); erase_temperatures(config))
    info.config = to_line(config);

  CheckpointWriter writer(output, info, terms.tensors);
  write_mean(terms, open, chunk_values, writer);
  writer.commit();
  return steps;
}

}  // namespace dew
