#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "checkpoint/run_folder.h"
#include "io/json/json.h"
#include "support/refusal.h"

namespace dew::test {

/// A folder with a small dataset, `data`, and a config whose 20 steps cross a warm-up and an epoch boundary
/// with dropout on. It names its precision, so that results do not depend on the processor.
class TrainingWorkshop : public Scratch {
 public:
  TrainingWorkshop() {
    write("config.json", R"({
      // A comment is allowed.
      "model": {"layers": 2, "width": 32, "heads": 4, "kv_heads": 2, "ffn_width": 48, "dropout": 0.1},
      "schedule": {"warmup": 9},
      "train": {"steps": 20, "batch": 6, "micro_batch": 4, "log_every": 1, "precision": "fp32"},
      "eval": {"every": 5},
      "checkpoint": {"every": 7, "keep_last": 9}
    })");
    must_run(
        "head -c 2000 $DEW_SOURCE/tests/data/bytebpe/corpus.txt >book.txt && "
        "dew-tokenize train book.txt -o tok.json --vocab-size 280 && "
        "dew-window text book.txt -t tok.json -o data --context 24");
  }

  /// The command that trains into `folder`, on `data` unless `extra` names some.
  static std::string train(const std::string& folder, const std::string& extra = "") {
    const std::string data = extra.find("--data") == std::string::npos ? " --data data" : "";
    return "dew-train config.json" + data + " --device cpu -o " + folder + " " + extra;
  }

  /// A run's metrics, without the figures that depend on the clock.
  std::vector<Json> metrics(const std::string& folder) const {
    std::vector<Json> lines;
    std::istringstream text(read(folder + "/metrics.jsonl"));
    for (std::string line; std::getline(text, line);) {
      lines.push_back(parse_json(line, "metrics"));
      for (const char* key : {"time", "tokens_per_s", "tflops"}) lines.back().erase(key);
    }
    return lines;
  }

  /// One figure of each line of a split, by step.
  std::map<int64_t, double> logged(const std::string& folder, const std::string& split,
                                   const std::string& key = "loss") const {
    std::map<int64_t, double> figures;
    for (const Json& line : metrics(folder)) {
      if (line["split"] == split) CHECK(figures.emplace(line["step"], line[key]).second);
    }
    return figures;
  }

  std::vector<int64_t> kept(const std::string& folder) const { return RunFolder(*this / folder).steps(); }

  Json experiment(const std::string& folder) const {
    return read_json_file(*this / folder / "experiment.json");
  }

  void check_same_run(const std::string& first, const std::string& second) const {
    CHECK(run("dew-ckpt diff " + first + " " + second).status == 0);
    CHECK(metrics(first) == metrics(second));
    if (has(first + "/previews.jsonl"))
      CHECK(read(first + "/previews.jsonl") == read(second + "/previews.jsonl"));
  }
};

}  // namespace dew::test
