#include "train/run/base_outputs.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/progress.h"
#include "io/file/atomic.h"
#include "io/file/sha256.h"
#include "task/base_model.h"
#include "train/run/starting_weights.h"

namespace dew {
namespace {

/// Fixed, so that the outputs are the same bits whatever the ranks and the memory.
constexpr int64_t kBaseBatchTokens = 1024;
constexpr double kSecondsBetweenSaves = 300;

/// The outputs for the first examples of one split, as f32 bytes. The file has a line that says how they were
/// computed, then those bytes, then the SHA-256 of both in hex.
class OutputsFile {
 public:
  OutputsFile(const TrainingJob& job, const Dataset& dataset, const Split& split, DType precision)
      : arithmetic_(fmt::format("{} {}\n", job.backend.traits().name, precision_name(precision))) {
    Sha256 name;
    for (const char* key :
         {"/model", "/objective", "/train/pack", "/train/base_weights", "/train/base_exceptions"})
      name.add(to_line(value_at(*job.config.resolved, key)));
    name.add(dataset.fingerprint());
    path_ = job.run.path() / "reference" / fmt::format("{}-{:.16}.bin", split.name(), name.finish_hex());
  }

  /// Empty where it is missing or damaged. A run that has taken steps keeps its values on any device.
  std::string read(bool has_taken_steps) const {
    constexpr size_t kDigits = 64;
    const std::string whole = exists(path_) ? read_file(path_) : "";
    if (whole.size() < kDigits) return "";
    const std::string body = whole.substr(0, whole.size() - kDigits);
    if (!whole.ends_with(Sha256().add(body).finish_hex())) return "";
    return has_taken_steps || body.starts_with(arithmetic_) ? body.substr(body.find('\n') + 1) : "";
  }

  void write(const std::string& outputs) const {
    const std::string body = arithmetic_ + outputs;
    write_file_atomically(path_, body + Sha256().add(body).finish_hex());
  }

 private:
  std::string arithmetic_;
  Path path_;
};

class BaseScorer {
 public:
  BaseScorer(const TrainingJob& job, Model& model, bool holds_base)
      : job_(job),
        objective_(*job.config.objective),
        model_(model),
        holds_base_(holds_base),
        batch_(std::max<int64_t>(1, kBaseBatchTokens / objective_.tokens_per_example())) {
    Builder builder(model.weights().layout(), model.weights().options(batch_));
    outputs_ = builder.output(objective_.build(builder).front().outputs);
    graph_ = builder.finish();
    example_bytes_ = outputs_.bytes() / batch_;
  }

  std::vector<float> outputs_of(const Dataset& dataset, const Split& split) {
    const OutputsFile file(job_, dataset, split, model_.weights().compute());
    std::string bytes = job_.ranks.from_lead(job_.ranks.leads() ? file.read(!holds_base_) : "");
    if (std::ssize(bytes) < objective_.examples(split) * example_bytes_) complete(split, file, bytes);
    std::vector<float> values(bytes.size() / sizeof(float));
    bytes.copy(writable_bytes_of(std::span(values)).data(), values.size() * sizeof(float));
    return values;
  }

 private:
  Weights& base_weights() {
    if (holds_base_) return model_.weights();
    if (!copy_) {
      open_frozen_model({"train.init_from", job_.config.train.init_from.value(),
                         job_.config.objective->base_outputs()->base_hash});
      copy_ = job_.config.make_model(job_.data, job_.backend, model_.weights().compute(), job_.ranks.world());
      copy_->weights().memory().set_peers(model_.weights().memory().peers());
      initialize_weights(job_, *copy_);
    }
    return copy_->weights();
  }

  /// In rounds, in which each rank scores one batch.
  void complete(const Split& split, const OutputsFile& file, std::string& bytes) {
    Ranks& ranks = job_.ranks;
    Executor executor(graph_, base_weights().memory());
    Inputs inputs(executor.graph());
    const int64_t total = objective_.examples(split);
    const auto done = [&] { return std::ssize(bytes) / example_bytes_; };
    Progress progress(
        {.label = "reference " + split.name(), .unit = "windows", .total = total, .done = done()});
    Stopwatch since_save;
    std::string reason = ranks.first_given(job_.stop != nullptr ? job_.stop->begin_work() : "");
    while (reason.empty() && done() < total) {
      const int64_t first = done() + ranks.world().rank * batch_;
      const std::string own = score(executor, inputs, split, {first, std::min(first + batch_, total)});
      for (const std::string& part : ranks.exchange(own)) {
        bytes += part;
        progress.advance(std::ssize(part) / example_bytes_);
      }
      reason = ranks.first_given(job_.stop != nullptr ? job_.stop->check(/*seconds_to_save=*/1) : "");
      if (!ranks.leads() || (reason.empty() && done() < total && since_save.seconds() < kSecondsBetweenSaves))
        continue;
      file.write(bytes);
      since_save.restart();
    }
    if (!reason.empty()) throw Stop{reason};
  }

  std::string score(Executor& executor, Inputs& inputs, const Split& split, Range range) const {
    std::vector<Example> examples;
    for (int64_t index = range.begin; index < range.end; ++index) examples.push_back({&split, index});
    // The mesh would serve another rank's gathers from the trained weights, which may not be these.
    if (examples.empty() && model_.weights().sharding() == nullptr) return "";
    if (!examples.empty()) objective_.fill(inputs, examples);
    executor.run(inputs, std::ssize(examples));
    std::string bytes(examples.size() * example_bytes_, '\0');
    executor.download(outputs_, std::span(bytes));
    return bytes;
  }

  const TrainingJob& job_;
  const Objective& objective_;
  Model& model_;
  bool holds_base_;
  int64_t batch_;
  Graph graph_;
  Tensor outputs_;
  int64_t example_bytes_ = 0;
  std::unique_ptr<Model> copy_;
};

}  // namespace

void provide_base_outputs(const TrainingJob& job, const Suites& suites, Model& model, bool holds_base) {
  BaseOutputs* wanted = job.config.objective->base_outputs();
  if (wanted == nullptr) return;
  BaseScorer scorer(job, model, holds_base);
  const auto provide = [&](const Dataset& dataset, const Split& split) {
    if (!wanted->by_split.contains(&split))
      wanted->by_split.emplace(&split, scorer.outputs_of(dataset, split));
  };
  for (const Mixture::Part& part : job.data.parts()) provide(*part.dataset, part.dataset->split("train"));
  for (const Suite& suite : suites.all()) {
    for (const Suite::Part& part : suite.parts) provide(*part.dataset, *part.split);
  }
}

}  // namespace dew
