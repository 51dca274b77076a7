#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "io/json/json.h"
#include "support/language_models.h"
#include "support/scratch.h"

namespace dew::test {

/// A folder with two models that take the plain template. `fixed` always writes "[1.0, 2]", and `random`
/// writes what its prompt and seed decide.
struct ReplyWorkshop : Scratch {
  static constexpr std::string_view kReply = "[1.0, 2]";

  ReplyWorkshop() {
    std::map<TokenId, TokenId> next = {{':', kReply.front()}, {kReply.back(), kByteEos}};
    for (size_t index = 1; index < kReply.size(); ++index) next[kReply[index - 1]] = kReply[index];
    save_scripted_model(*this / "fixed", next, 96);
    save_random_model(*this / "random", R"({"layers":1,"width":32,"context":96})");
  }

  static std::vector<Json> parsed(const std::string& lines) {
    std::vector<Json> records;
    std::istringstream text(lines);
    for (std::string line; std::getline(text, line);) records.push_back(Json::parse(line));
    return records;
  }

  /// The value at `pointer` of each record that has one, as a JSON list.
  static std::string each(const std::vector<Json>& records, const std::string& pointer) {
    Json values = Json::array();
    for (const Json& record : records) {
      if (const Json::json_pointer key(pointer); record.contains(key)) values.push_back(record[key]);
    }
    return to_line(values);
  }
};

}  // namespace dew::test
