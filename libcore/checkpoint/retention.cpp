#include "checkpoint/retention.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "io/settings.h"

namespace dew {
namespace {

/// The names of a mixture's parts and of columns may both hold dots.
std::optional<size_t> figure_start(std::string_view name) {
  constexpr std::array kWhole = {"loss", "perplexity", "bits_per_byte", "accuracy", "mae"};
  constexpr std::array kOfColumn = {"loss/", "accuracy/", "mae/"};
  for (std::string_view rest = name;; rest.remove_prefix(rest.find('.') + 1)) {
    const auto opens = [&](std::string_view figure) { return rest.starts_with(figure); };
    if (std::ranges::count(kWhole, rest) > 0 || std::ranges::any_of(kOfColumn, opens))
      return name.size() - rest.size();
    if (rest.find('.') == std::string_view::npos) return std::nullopt;
  }
}

}  // namespace

Figures figures_of(const CheckpointInfo& info) {
  Figures figures;
  if (const std::optional<double> loss = info.validation_loss()) figures[Metric().name] = *loss;
  if (info.state.empty()) return figures;
  const Json scores = parse_json(info.state, "the training state").value("scores", Json());
  for (const auto& entry : scores.items()) {
    if (entry.value().is_number()) figures[entry.key()] = entry.value().get<double>();
  }
  return figures;
}

std::optional<Metric> Metric::parse(const std::string& text) {
  const std::optional<size_t> start = figure_start(text);
  if (!start) return std::nullopt;
  return Metric{*start == 0 ? "val." + text : text};
}

std::string Metric::suite() const {
  return name.substr(0, figure_start(name).value_or(0) - 1);
}

Metric Metric::read(Settings& settings, const std::string& key) {
  const std::string text = settings.text(key).value_or(Metric().name);
  const std::optional<Metric> metric = parse(text);
  if (!metric) settings.refuse(key, fmt::format("must be {}, not {:.60}", kForm, to_line(text)));
  settings.record(key, metric->name);
  return *metric;
}

std::optional<double> Metric::cost(const Figures& figures) const {
  const auto found = figures.find(name);
  if (found == figures.end()) return std::nullopt;
  return figure().starts_with("accuracy") ? -found->second : found->second;
}

Catalogue read_catalogue(const RunFolder& run) {
  Catalogue catalogue;
  for (const int64_t step : run.steps()) {
    try {
      catalogue[step] = figures_of(Checkpoint(run.checkpoint(step)).info());
    } catch (const DataError&) {
      catalogue[step] = {};
    }
  }
  return catalogue;
}

Retention Retention::read(Settings& settings) {
  constexpr int64_t kMost = 1'000'000'000;
  Retention rules;
  rules.keep_last = settings.integer("keep_last", rules.keep_last, 0, kMost);
  rules.keep_every = settings.integer("keep_every", rules.keep_every, 0, kMost);
  rules.keep_best = settings.integer("keep_best", rules.keep_best, 0, kMost);
  rules.best_metric = Metric::read(settings, "best_metric");
  return rules;
}

Retention Retention::of(const Checkpoint& checkpoint) {
  Retention rules;
  read_stored_section(checkpoint.info().config, checkpoint.path(), "checkpoint",
                      [&](Settings& section) { rules = read(section); });
  return rules;
}

std::vector<int64_t> Retention::best(const Catalogue& catalogue) const {
  std::vector<std::pair<double, int64_t>> ranking;
  for (const auto& [step, figures] : catalogue) {
    if (const std::optional<double> cost = best_metric.cost(figures)) ranking.emplace_back(*cost, step);
  }
  std::ranges::sort(ranking);
  std::vector<int64_t> steps;
  for (int64_t rank = 0; rank < std::min(keep_best, std::ssize(ranking)); ++rank)
    steps.push_back(ranking[rank].second);
  return steps;
}

std::vector<int64_t> Retention::unwanted(const Catalogue& catalogue) const {
  const std::vector<int64_t> best_steps = best(catalogue);
  std::vector<int64_t> steps;
  int64_t newer = std::ssize(catalogue);
  for (const auto& [step, figures] : catalogue) {
    const bool is_recent = --newer < std::max<int64_t>(keep_last, 1);
    const bool is_milestone = keep_every > 0 && step % keep_every == 0;
    if (!is_recent && !is_milestone && std::ranges::count(best_steps, step) == 0) steps.push_back(step);
  }
  return steps;
}

}  // namespace dew
