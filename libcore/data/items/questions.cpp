#include "data/items/questions.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/printable.h"

namespace dew {
namespace {

constexpr size_t kMaxLevels = 10;

std::string as_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : to_line(value);
}

class QuestionReader {
 public:
  QuestionReader(const std::string& name, const std::string& place) : place_(place) { question_.name = name; }

  TypedQuestion read(const Json& given, const Json& answer, const Json& targets) && {
    if (!given.is_object()) refuse("must be an object with type, instructions and criteria");
    const auto* type = std::ranges::find(kQuestionTypeNames, as_text(given.value("type", Json())));
    if (type == kQuestionTypeNames.end()) refuse("needs the type noul, choice or score");
    question_.type = static_cast<QuestionType>(type - kQuestionTypeNames.begin());
    for (const auto& entry : given.items()) {
      if (entry.key() != "type" && entry.key() != "instructions" && entry.key() != "criteria")
        refuse(fmt::format("has the key {}; a question has type, instructions and criteria",
                           shown(entry.key())));
    }
    question_.instructions = as_text(given.value("instructions", Json()));
    if (question_.instructions.empty()) question_.instructions = question_.name;
    const Json criteria = given.value("criteria", Json());
    question_.type == QuestionType::noul ? read_yes_and_no(criteria) : read_options(criteria);
    if (!targets.is_null()) {
      read_targets(targets);
    } else if (!answer.is_null()) {
      question_.targets.resize(question_.keys.size());
      question_.targets[index_of(answer)] = 1;
    }
    return std::move(question_);
  }

 private:
  [[noreturn]] void refuse(std::string_view fault) const {
    throw DataError("{}: the question {} {}", place_, shown(question_.name), fault);
  }

  void add_option(const std::string& key, const std::string& name, const Json& description) {
    if (key.empty()) refuse("has an option with no name");
    if (std::ranges::count(question_.keys, key) > 0)
      refuse(fmt::format("has the option {} twice", shown(key)));
    question_.keys.push_back(key);
    question_.options.push_back(as_text(description).empty() ? name : name + ": " + as_text(description));
  }

  void read_yes_and_no(const Json& criteria) {
    const Json described = criteria.is_null() ? Json::object() : criteria;
    if (!described.is_object() || described.size() > described.count("true") + described.count("false"))
      refuse("is yes or no, so its criteria can only describe true and false");
    add_option("false", "no", described.value("false", Json()));
    add_option("true", "yes", described.value("true", Json()));
  }

  void read_options(const Json& criteria) {
    const size_t most = question_.type == QuestionType::score ? kMaxLevels : kMaxOptions;
    if (!criteria.is_structured() || criteria.size() < 2 || criteria.size() > most)
      refuse(
          fmt::format("needs 2 to {} criteria, as a list or as an object of names and descriptions", most));
    for (const auto& entry : criteria.items()) {
      const std::string key = criteria.is_array() ? as_text(entry.value()) : entry.key();
      add_option(key, key, criteria.is_array() ? Json() : entry.value());
    }
  }

  /// A number that also names an option, as 3 does among 1 to 5, is taken as that name.
  size_t index_of(const Json& answer) const {
    const std::vector<std::string>& keys = question_.keys;
    if (const auto named = std::ranges::find(keys, as_text(answer)); named != keys.end())
      return named - keys.begin();
    if (answer.is_number_unsigned() && answer.get<uint64_t>() < keys.size()) return answer.get<size_t>();
    // pandas writes a column of whole numbers so, once it has a gap.
    const double number = answer.is_number_float() ? answer.get<double>() : -1;
    if (number >= 0 && number < 0x1p53 && number == std::floor(number))
      return index_of(static_cast<uint64_t>(number));
    refuse(fmt::format("has the answer {:.60}, which is neither one of {:.200} nor an index into them",
                       to_line(answer), to_line(keys)));
  }

  void read_targets(const Json& given) {
    std::vector<float>& targets = question_.targets;
    targets.resize(question_.keys.size());
    const Json shares = question_.type == QuestionType::noul && given.is_number()
                            ? Json::array({1 - given.get<double>(), given})
                            : given;
    if (!shares.is_object() && !(shares.is_array() && shares.size() == targets.size()))
      refuse(fmt::format("needs as its targets a list of {} probabilities, or an object of them by option",
                         targets.size()));
    size_t next = 0;
    for (const auto& entry : shares.items()) {
      if (!entry.value().is_number() || entry.value() < 0 || entry.value() > 1)
        refuse("has a target that is no probability");
      targets[shares.is_array() ? next++ : index_of(entry.key())] = entry.value().get<float>();
    }
    const double total = std::accumulate(targets.begin(), targets.end(), 0.0);
    if (std::abs(total - 1) > 0.02) refuse(fmt::format("has targets that add up to {:.3g}, not 1", total));
    for (float& target : targets) target = static_cast<float>(target / total);
  }

  const std::string& place_;
  TypedQuestion question_;
};

/// `answers` or `targets`, each of which must belong to a question.
Json by_question(const Json& record, const char* key, const std::string& place) {
  Json given = record.value(key, Json());
  if (given.is_null()) return Json::object();
  if (!given.is_object())
    throw DataError("{}: {} must be an object with a key for each question", place, key);
  for (const auto& entry : given.items()) {
    if (!entry.value().is_null() && record["questions"].value(entry.key(), Json()).is_null())
      throw DataError("{}: {} has {}, which is none of its questions", place, key, shown(entry.key()));
  }
  return given;
}

}  // namespace

Decision read_decision(const Json& record, const std::string& place) {
  if (record.value("state", Json()).is_null())
    throw DataError("{}: has no state, which is the text or JSON to decide on", place);
  const Json questions = record.value("questions", Json());
  if (!questions.is_object() || std::ranges::all_of(questions, &Json::is_null))
    throw DataError("{}: needs questions, an object of them by name", place);
  const Json answers = by_question(record, "answers", place);
  const Json targets = by_question(record, "targets", place);
  Decision decision{.state = as_text(record["state"])};
  for (const auto& entry : questions.items()) {
    if (entry.value().is_null()) continue;  // a table's export has the questions of every row
    decision.questions.push_back(
        QuestionReader(entry.key(), place)
            .read(entry.value(), answers.value(entry.key(), Json()), targets.value(entry.key(), Json())));
  }
  return decision;
}

int64_t tokens_beside_state(const Item& question) {
  int64_t tokens = 3;  // BOS, and a separator on each side of the state
  for (const std::vector<TokenId>& ids : question.more_texts) tokens += std::ssize(ids) + 1;
  return tokens;
}

std::pair<Item, bool> encode_question(const TypedQuestion& question, std::span<const TokenId> state,
                                      const ItemSchema& schema, const std::string& place) {
  const Tokenizer& tokenizer = schema.tokenizer.value();
  Item item{.more_texts = {tokenizer.encode(question.instructions)},
            .question = question.type,
            .targets = question.targets};
  for (const std::string& option : question.options) {
    if (item.more_texts.emplace_back(tokenizer.encode(option)).empty())
      throw DataError("{}: the question {} has the option {}, which gives no tokens", place,
                      shown(question.name), shown(option));
  }
  const int64_t room = schema.text_length - tokens_beside_state(item);
  if (room < 1) {
    throw DataError(
        "{}: the question {} and its options take {} tokens, and the context is {}; shorten them, or ask it "
        "in parts",
        place, shown(question.name), tokens_beside_state(item), schema.text_length);
  }
  item.ids.assign(state.begin(), state.begin() + std::min(room, std::ssize(state)));
  return {std::move(item), std::ssize(state) > room};
}

}  // namespace dew
