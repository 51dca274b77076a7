#pragma once

#include "base/random.h"
#include "tools/rank_workshop.h"

namespace dew::test {

/// A folder with a copy of tests/data/encoders, and small inputs in which a text's colour word settles all.
class EncoderWorkshop : public RankWorkshop {
 public:
  static constexpr std::array kColours = {"red", "green", "blue"};
  static constexpr std::array kAnimals = {"cat", "dog", "bird"};
  static constexpr int kRecords = 90;

  EncoderWorkshop() {
    std::map<std::string, std::string> files;
    for (int index = 0; index < kRecords; ++index) {
      const char* colour = kColours.at(index % 3);
      const char* animal = kAnimals.at(index / 3 % 3);
      const Json answers = {{"red", index % 3 == 0}, {"colour", colour}, {"level", index % 3}};
      files["labels"] +=
          to_line({{"text", text(index)}, {"label", colour}, {"tags", Json::array({colour, animal})}}) + "\n";
      files["pairs"] +=
          to_line({{"anchor", text(index)}, {"positive", fmt::format("{} {}", animal, colour)}}) + "\n";
      files["decisions"] +=
          to_line({{"state", text(index)}, {"questions", questions()}, {"answers", answers}}) + "\n";
    }
    for (const auto& [name, lines] : files) write(name + ".jsonl", lines);
    write("tune.json", R"({
      "optimizer": {"kind": "adamw", "lr": 0.002, "adamw_lr": 0.01, "embedding_lr": 0.01, "vector_lr": 0.002},
      "schedule": {"warmup": 4},
      "train": {"steps": 12, "batch": 12, "log_every": 1, "precision": "fp32"},
      "eval": {"every": 4},
      "checkpoint": {"every": 4, "keep_last": 9}
    })");
    must_run("cp -r $DEW_SOURCE/tests/data/encoders/* .");
  }

  static std::string text(int index) {
    return fmt::format("{} {}{} {}", kColours.at(index % 3), index % 4 == 0 ? "is a " : "",
                       kAnimals.at(index / 3 % 3), index);
  }

  static Json questions() {
    return parse_json(R"({
      "red": {"type": "noul", "instructions": "red?"},
      "colour": {"type": "choice", "instructions": "which?", "criteria": ["blue", "red", "green"]},
      "level": {"type": "score", "instructions": "how?", "criteria": ["low", "a", "high"]}
    })",
                      "questions");
  }

  /// The command that makes the dataset `kind`: labels, tags, pairs, groups or decisions.
  static std::string window(const std::string& kind, const std::string& base = "bert") {
    const std::map<std::string, std::string> inputs = {{"labels", "text labels.jsonl --label-column label"},
                                                       {"tags", "text labels.jsonl --label-column tags"},
                                                       {"pairs", "pairs pairs.jsonl"},
                                                       {"groups", "pairs labels.jsonl --label-column label"},
                                                       {"decisions", "decisions decisions.jsonl"}};
    return fmt::format("dew-window {} -t {} -o {} --ratios 0.8,0.2 --threads 1", inputs.at(kind), base, kind);
  }

  /// The command that fine-tunes `base` on that dataset.
  static std::string tune(const std::string& kind, const std::string& folder, const std::string& extra = "",
                          const std::string& base = "bert") {
    return fmt::format("dew-train tune.json --data {} --base {} --device cpu --threads 1 -o {} {} {}", kind,
                       base, folder, kind == "groups" ? "--set objective.kind=contrastive" : "", extra);
  }

  /// Makes `decoder`, a language model that has learnt next to nothing.
  void make_decoder() const {
    must_run(
        "dew-window text book.txt -t tok.json -o running --context 64 && " +
        train("decoder",
              "--data running --set train.steps=1 --set model.dropout=0 --set model.layers=1 --threads 1"));
  }

  Json expected() const { return read_json_file(*this / "expected.json"); }
  Json validation(const std::string& folder) const { return experiment(folder)["final_metrics"]["val"]; }
  std::vector<Json> items(const std::string& dataset) const {
    return json_lines("dew-window show --json --count 1000 " + dataset);
  }

  /// Applies a JSON merge patch to a file.
  void patch(const std::string& file, const std::string& changes) const {
    Json content = read_json_file(*this / file);
    content.merge_patch(parse_json(changes, "changes"));
    write(file, to_line(content));
  }
};

}  // namespace dew::test
