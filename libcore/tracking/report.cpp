#include "tracking/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <map>

#include "base/counted.h"
#include "base/ranking_metrics.h"
#include "base/units.h"
#include "checkpoint/metric.h"
#include "io/file/atomic.h"
#include "io/file/base64.h"
#include "tracking/axis.h"
#include "tracking/chart.h"
#include "tracking/comparison.h"
#include "tracking/confusion_table.h"
#include "tracking/html_text.h"
#include "tracking/page_assets.h"
#include "tracking/report_charts.h"
#include "tracking/shareable.h"

// A function whose name ends in _html returns markup. Any other string is text, and passes through
// html_text() on its way into markup.
namespace dew {
namespace {

using Row = std::vector<std::string>;

constexpr size_t kMaxPreviewSteps = 12;
constexpr size_t kMaxPreviewBytes = 4000;

std::string section_html(std::string_view title, const std::string& html) {
  return html.empty() ? "" : fmt::format("<section><h2>{}</h2>{}</section>\n", html_text(title), html);
}

std::string cells_html(std::span<const std::string> cells, std::string_view tag = "td") {
  std::string html;
  for (const std::string& cell : cells) html += fmt::format("<{0}>{1}</{0}>", tag, html_text(cell));
  return html;
}

std::string table_html(const Row& headings, const std::string& rows_html, std::string_view style = "") {
  if (rows_html.empty()) return "";
  return fmt::format(R"(<div class="card scroll {}"><table><tr>{}</tr>{}</table></div>)", style,
                     cells_html(headings, "th"), rows_html);
}

std::string status_html(const RunRecord& run) {
  return fmt::format(R"(<span class="status" data-status="{0}" title="{1}">{0}</span>)",
                     html_text(run.status), html_text(run.reason));
}

std::string warnings_html(std::span<const RunRecord> runs) {
  std::string html;
  for (const RunRecord& run : runs) {
    for (const std::string& warning : run.warnings)
      html += fmt::format(R"(<p class="card warning">{}</p>)", html_text(warning));
  }
  return html;
}

std::string time_text(double seconds) {
  const auto whole = static_cast<std::time_t>(std::clamp(seconds, 0.0, 1e11));
  std::tm utc{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M UTC", gmtime_r(&whole, &utc))};
}

std::string header_html(const RunRecord& run, const std::string& title) {
  std::string facts;
  const auto add = [&](const std::string& fact) { facts += (facts.empty() ? "" : " · ") + fact; };
  if (run.parameters) add(format_count(*run.parameters) + " parameters");
  if (!run.launches.empty()) add(run.launches.back().hardware);
  if (run.last_time > 0) add("last logged " + time_text(run.last_time));
  return fmt::format(R"(<header><h1>{}</h1>{}<span>{}</span><p class="note">{}</p></header>)",
                     html_text(title), status_html(run), html_text(run.reason), html_text(facts));
}

std::string tiles_html(const RunRecord& run) {
  std::string html;
  const auto add = [&](std::string_view label, const std::string& value, const std::string& note) {
    html += fmt::format(R"(<div class="card"><dt>{}</dt><dd>{}<small>{}</small></dd></div>)", label,
                        html_text(value), html_text(note));
  };
  const auto step = static_cast<double>(run.step);
  add("Step", std::to_string(run.step),
      run.budget ? fmt::format("{:.0f}% of {:.0f}", 100 * step / *run.budget, *run.budget) : "");
  if (const auto loss = run.last(kTrainingLines, "loss"))
    add("Training loss", number_text(*loss), "at the last logged step");
  const BestScore* best = run.best(kValidationLines);
  if (const auto score = run.last(kValidationLines, run.measure); score && best != nullptr) {
    add("Validation " + html_text(run.measure), number_text(*score),
        *score == best->value ? (Metric::rises(run.measure) ? "the run's highest" : "the run's lowest")
                              : fmt::format("best {} at step {}", number_text(best->value), best->step));
  }
  if (const auto perplexity = run.last(kValidationLines, "perplexity")) {
    const auto bits = run.last(kValidationLines, "bits_per_byte");
    add("Perplexity", number_text(*perplexity), bits ? number_text(*bits) + " bits per byte" : "");
  }
  for (const BestScore& score : run.best_scores) {
    if (const auto share = run.last(score.split, "exact_match"))
      add("Exact match", fmt::format("{:.2f}%", 100 * *share), "on " + score.split);
  }
  if (run.setting("schema.fingerprint") != nullptr) {
    for (const auto& [metric, note] :
         {std::pair("accuracy", "on val"), std::pair("accuracy/linear", "of the linear probe")}) {
      if (const auto share = run.last(kValidationLines, metric))
        add("Accuracy", fmt::format("{:.2f}%", 100 * *share), note);
    }
  }
  if (const auto tokens = run.last(kTrainingLines, "tokens")) {
    const auto rate = run.last(kTrainingLines, "tokens_per_s");
    const char* other = run.setting("schema.image.width") != nullptr ? "Patches" : "Tokens";
    add(run.setting("columns.fingerprint") != nullptr ? "Events" : other, format_count(*tokens),
        rate ? format_count(*rate) + " per second" : "");
  }
  const size_t resumes = std::max<size_t>(run.launches.size(), 1) - 1;
  std::string note = resumes == 0 ? "" : counted(static_cast<int64_t>(resumes), "resume");
  if (run.status != "finished" && run.status != "failed" && step > 0 && run.budget > step)
    note = fmt::format("about {} left", format_duration(run.seconds * (*run.budget - step) / step));
  add("Time", format_duration(run.seconds), note);
  return fmt::format(R"(<dl class="tiles">{}</dl>)", html);
}

bool is_of_column(const std::string& metric) {
  return metric.find('/') != std::string::npos;
}

/// For a table: the model's scores on each target, beside those of the best baseline.
std::string targets_html(const RunRecord& run) {
  std::map<std::string_view, std::string_view> measures = {
      {"accuracy", "accuracy"}, {"mae", "mean absolute error"}, {"mse", "mean squared error, scaled"}};
  for (const RankingMetric& metric : kRankingMetrics) measures.emplace(metric.name, metric.title);
  std::string rows;
  for (const Series& series : run.series) {
    const size_t slash = series.metric.find('/');
    const auto measure = measures.find(std::string_view(series.metric).substr(0, slash));
    const std::string baseline = std::string(kBaselinePrefix) + series.metric;
    if (slash == std::string::npos || measure == measures.end() || !run.final_metric(series.split, baseline))
      continue;
    const std::string column = series.metric.substr(slash + 1);
    const auto text = [&](const std::string& metric) {
      const auto value = run.final_metric(series.split, metric);
      return value ? number_text(*value, 5) : "-";
    };
    rows += fmt::format("<tr>{}</tr>",
                        cells_html(Row{column, series.split, text("loss/" + column),
                                       std::string(measure->second), text(series.metric), text(baseline),
                                       baseline_name(run, series.split, series.metric)}));
  }
  return table_html({"target", "split", "loss", "measure", "model", "best baseline", "which is"}, rows,
                    "scores");
}

std::string best_scores_html(const RunRecord& run) {
  Row metrics;
  for (const BestScore& score : run.best_scores) {
    for (const auto& [name, value] : score.metrics) {
      if (!is_of_column(name) && std::ranges::count(metrics, name) == 0) metrics.push_back(name);
    }
  }
  std::string rows;
  for (const std::string& split : evaluated_splits({&run, 1})) {
    const BestScore& score = *run.best(split);
    Row cells(metrics.size(), "-");
    for (const auto& [name, value] : score.metrics) {
      if (!is_of_column(name))
        cells[std::ranges::find(metrics, name) - metrics.begin()] = number_text(value, 5);
    }
    cells.insert(cells.begin(), {split, std::to_string(score.step)});
    rows += fmt::format("<tr>{}</tr>", cells_html(cells));
  }
  metrics.insert(metrics.begin(), {"split", "step"});
  return table_html(metrics, rows, "scores");
}

std::string clipped_html(std::string_view text) {
  return html_text(text.substr(0, kMaxPreviewBytes)) + (text.size() > kMaxPreviewBytes ? "…" : "");
}

std::string preview_html(const Preview& preview) {
  if (preview.png.empty())
    return fmt::format(R"(<pre class="card"><b>{}</b>{}</pre>)", clipped_html(preview.prompt),
                       clipped_html(preview.text));
  return fmt::format(
      R"(<div class="card sheet"><img alt="samples" src="data:image/png;base64,{}"><small>{}</small></div>)",
      to_base64(preview.png), clipped_html(preview.prompt));
}

/// The last step's previews are expanded. Up to `most_steps` in all are shown, evenly spaced and collapsed.
std::string previews_html(const RunRecord& run, size_t most_steps, const std::string& label) {
  std::vector<int64_t> steps;
  for (const Preview& preview : run.previews) {
    if (steps.empty() || steps.back() != preview.step) steps.push_back(preview.step);
  }
  const size_t count = std::min(steps.size(), most_steps);
  std::string html;
  for (size_t shown = 0; shown < count; ++shown) {
    const int64_t step =
        steps[steps.size() - 1 - (shown == 0 ? 0 : shown * (steps.size() - 1) / (count - 1))];
    std::string cards;
    for (const Preview& preview : run.previews) {
      if (preview.step == step) cards += preview_html(preview);
    }
    html += fmt::format(R"(<details{}><summary>{} {}</summary><div class="columns">{}</div></details>)",
                        shown == 0 ? " open" : "", html_text(label), step, cards);
  }
  return html;
}

/// A card for each section of the config.
std::string settings_html(const RunRecord& run, const Row& left_out) {
  const auto section_of = [](const Setting& setting) { return setting.key.substr(0, setting.key.find('.')); };
  std::string html;
  std::string rows;
  for (auto setting = run.settings.begin(); setting != run.settings.end(); ++setting) {
    const std::string section = section_of(*setting);
    if (std::ranges::count(left_out, setting->key) == 0) {
      const std::string name = setting->key.substr(setting->key.find('.') + 1);
      rows += fmt::format("<tr>{}</tr>", cells_html(Row{name, setting->text}));
    }
    if (rows.empty() || (setting + 1 != run.settings.end() && section_of(setting[1]) == section)) continue;
    html += fmt::format(R"(<div class="card"><h3>{}</h3><table>{}</table></div>)", html_text(section), rows);
    rows.clear();
  }
  return html.empty() ? "" : fmt::format(R"(<div class="settings">{}</div>)", html);
}

std::string launches_html(const RunRecord& run) {
  std::string rows;
  for (const LaunchRecord& launch : run.launches) {
    rows += fmt::format("<tr>{}</tr>",
                        cells_html(Row{launch.time, std::to_string(launch.step), launch.hardware}));
  }
  return table_html({"time", "step", "hardware"}, rows, "launches");
}

std::string one_run_html(const RunRecord& run, const std::string& title) {
  return header_html(run, title) + warnings_html({&run, 1}) + tiles_html(run) +
         section_html("Targets", targets_html(run)) + charts_html({&run, 1}) +
         section_html("Confusion", confusions_html(run)) +
         section_html("Best evaluations", best_scores_html(run)) +
         section_html("Previews", previews_html(run, kMaxPreviewSteps, "Step")) +
         section_html("Config", settings_html(run, {})) +
         section_html("Start and resumes", launches_html(run));
}

std::string run_cell_html(const RunRecord& run, size_t colour) {
  return fmt::format("<td>{}{}</td>", swatch_html(colour), html_text(run.name));
}

std::string several_runs_html(std::span<const RunRecord> runs, const std::string& title) {
  const std::vector<Row> scores = score_table(runs);
  Row differing = differing_settings(runs);
  std::string score_rows;
  std::string setting_rows;
  std::string previews;
  for (size_t index = 0; index < runs.size(); ++index) {
    const RunRecord& run = runs[index];
    score_rows += fmt::format("<tr>{}<td>{}</td>{}</tr>", run_cell_html(run, index), status_html(run),
                              cells_html(std::span(scores[index + 1]).subspan(2)));
    if (!differing.empty()) {
      setting_rows +=
          fmt::format("<tr>{}{}</tr>", run_cell_html(run, index), cells_html(setting_texts(run, differing)));
    }
    previews += previews_html(run, 1, run.name + ", step");
  }
  const std::string shared = settings_html(runs.front(), differing);
  differing.insert(differing.begin(), "run");
  return fmt::format(R"(<header><h1>{}</h1><p class="note">{}</p></header>)", html_text(title),
                     tokenizers_differ(runs)
                         ? "Best first, by bits per byte: the tokenizers differ, so losses do not compare."
                         : fmt::format("Best first, by validation {}.", html_text(comparable_metric(runs)))) +
         warnings_html(runs) + table_html(scores.front(), score_rows, "scores") +
         section_html("Settings that differ", table_html(differing, setting_rows, "scores")) +
         section_html("Curves", charts_html(runs)) + section_html("Last previews", previews) +
         section_html("Shared settings", shared);
}

}  // namespace

std::string report_html(std::vector<RunRecord> runs) {
  rank_runs(runs);
  remove_absolute_paths(runs);
  const bool is_one = runs.size() == 1;
  const std::string title =
      is_one ? Path(runs.front().name).filename().string() : fmt::format("{} runs", runs.size());
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{} · dew</title><style>{}</style></head>
<body>{}<script>{}</script></body></html>
)",
                     html_text(title), kPageStyle,
                     is_one ? one_run_html(runs.front(), title) : several_runs_html(runs, title),
                     kPageScript);
}

void write_report(std::span<const RunFolder> runs, const Path& page) {
  write_file_atomically(page, report_html(read_runs(runs)));
}

}  // namespace dew
