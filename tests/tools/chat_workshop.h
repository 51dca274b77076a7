#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string>

#include "io/json/json.h"
#include "support/byte_vocabulary.h"
#include "support/paths.h"
#include "support/scratch.h"

namespace dew::test {

inline std::string one_turn(const std::string& prompt, const std::string& completion) {
  return to_line({{"prompt", prompt}, {"completion", completion}}) + "\n";
}

/// A folder with tok.json, where a byte's id is its value and EOS is 256, and ptf.json, which has specials.
struct ChatWorkshop : Scratch {
  ChatWorkshop() {
    write("tok.json", byte_vocabulary());
    write("ptf.json", read_file(source_path("tests/data/bytebpe/tokenizer.json")));
    write("config.json",
          R"({"model": {"layers": 1, "width": 32, "heads": 2},
              "train": {"steps": 6, "batch": 4, "precision": "fp32"}})");
  }

  static std::string command(const std::string& arguments) {
    const auto unless_given = [&](const std::string& flag, const std::string& value) {
      return arguments.find(flag + " ") == std::string::npos ? fmt::format(" {} {}", flag, value) : "";
    };
    return "dew-window chat" + unless_given("-t", "tok.json") + unless_given("--template", "plain") +
           unless_given("-o", "data") + unless_given("--context", "99") + " " + arguments;
  }

  Outcome window(const std::string& arguments) const { return run(command(arguments)); }

  /// What `show` prints of the one window that the input makes, without the heading.
  std::string shown(const std::string& arguments) const {
    return must_run(command(arguments + " --ratios 1") + " && dew-window show data | tail -n +2");
  }

  std::string shown_of(const std::string& records, const std::string& arguments = "") const {
    write("in.jsonl", records);
    return shown("in.jsonl " + arguments);
  }

  void write_talks(int count) const {
    std::string records;
    for (int index = 0; index < count; ++index) {
      records += one_turn(std::to_string(index), std::string(1 + index % 13, 'x'));
    }
    write("talks.jsonl", records);
  }
};

}  // namespace dew::test
