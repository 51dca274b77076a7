#include "tokenizer/formats/pre_tokenizer_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "tokenizer/formats/pipeline_steps.h"
#include "tokenizer/pretokenize/pre_tokenizer.h"

namespace dew {
namespace {

using Behavior = SplitStep::Behavior;

Behavior read_behavior(const JsonField& step, bool invert) {
  const std::string_view name = step["behavior"].is_null() ? "Isolated" : step["behavior"].string();
  if (name == "Isolated") return Behavior::isolated;
  if (name == "Contiguous" && !invert) return Behavior::contiguous;
  if (name == "Removed") return invert ? Behavior::only_matches : Behavior::removed;
  if (name == "MergedWithPrevious" && !invert) return Behavior::merged_with_previous;
  if (name == "MergedWithNext" && !invert) return Behavior::merged_with_next;
  step[invert ? "invert" : "behavior"].refuse_feature();
}

std::string read_regex(const JsonField& pattern) {
  if (pattern["String"].is_null()) return std::string(pattern["Regex"].string());
  std::string regex;
  for (const char byte : pattern["String"].string()) {
    if (std::ispunct(static_cast<uint8_t>(byte)) != 0) regex += '\\';
    regex += byte;
  }
  return regex;
}

SplitStep read_step(const JsonField& step) {
  const std::string_view type = step["type"].string();
  if (type == "ByteLevel") {
    return SplitStep::byte_level(step["use_regex"].boolean(true), step["add_prefix_space"].boolean(true));
  }
  if (type == "Digits") return SplitStep::digits(step["individual_digits"].boolean(false));
  if (type == "Punctuation") return SplitStep::punctuation(read_behavior(step, false));
  try {
    return SplitStep::split(read_regex(step["pattern"]), read_behavior(step, step["invert"].boolean(false)));
  } catch (const RegexError& error) {
    step["pattern"].refuse(error.what());
  }
}

/// Looks at the text alone, so that the common tokenizers load with no expression parsed.
std::optional<Pattern> find_scanner(const JsonField& field) {
  std::vector<std::string> regexes;  // each step's expression, or nothing for a step that no scanner has
  bool has_digits = false;
  bool has_byte_level = false;
  for_each_step(field, "pretokenizers", [&](const JsonField& step) {
    const std::string_view type = step["type"].string();
    if (has_byte_level || type == "Punctuation") {
      regexes.emplace_back();
    } else if (type == "ByteLevel") {
      has_byte_level = true;
      if (step["add_prefix_space"].boolean(true)) regexes.emplace_back();
      if (step["use_regex"].boolean(true)) regexes.emplace_back(regex_of(Pattern::gpt2));
    } else if (type == "Digits") {
      if (!regexes.empty() || !step["individual_digits"].boolean(false)) regexes.emplace_back();
      has_digits = true;
    } else {
      const Behavior behavior = read_behavior(step, step["invert"].boolean(false));
      const bool isolates = behavior == Behavior::isolated || behavior == Behavior::only_matches;
      regexes.push_back(isolates ? read_regex(step["pattern"]) : "");
    }
  });
  if (regexes.size() != 1) return std::nullopt;
  for (const Pattern pattern : kPatterns) {
    if (has_digits != (pattern == Pattern::smollm2)) continue;
    if (regexes.front() == regex_of(has_digits ? Pattern::gpt2 : pattern)) return pattern;
  }
  return std::nullopt;
}

}  // namespace

void read_pre_tokenizer(const JsonField& field, const Stripping& stripping, Vocabulary& vocabulary) {
  const std::optional<Pattern> pattern = find_scanner(field);
  if (pattern && vocabulary.normalized.empty() && !stripping.any()) {
    vocabulary.pattern = *pattern;
    return;
  }
  std::vector<SplitStep> steps;
  for_each_step(field, "pretokenizers", [&](const JsonField& step) { steps.push_back(read_step(step)); });
  std::vector<std::string> names;
  names.reserve(vocabulary.normalized.size());
  for (const TokenId id : vocabulary.normalized) names.push_back(vocabulary.name_of(id));
  try {
    vocabulary.splitter = std::make_shared<PreTokenizer>(std::move(steps), names, stripping);
  } catch (const RegexError& error) {
    field.refuse(fmt::format("has a pattern that {}", error.what()));
  }
}

std::optional<Pattern> pattern_between_names(const Vocabulary& vocabulary) {
  if (!vocabulary.splitter) return vocabulary.pattern;
  std::optional<Pattern> pattern;
  if (vocabulary.word_level || vocabulary.spellings() != nullptr) return pattern;
  JsonField::parse(vocabulary.splitter->identity(), "the pre-tokenizer",
                   [&](const JsonField& steps) { pattern = find_scanner(steps); });
  return pattern;
}

bool has_step(const JsonField& field, std::string_view type) {
  bool found = false;
  for_each_step(field, "pretokenizers",
                [&](const JsonField& step) { found |= step["type"].string() == type; });
  return found;
}

void check_pre_tokenizer(const JsonField& field) {
  size_t byte_levels = 0;
  for_each_step(field, "pretokenizers", [&](const JsonField& step) {
    const std::string_view type = step["type"].string();
    if (type == "Split" || type == "Digits" || type == "Punctuation") return;
    if (type != "ByteLevel" || ++byte_levels > 1) step["type"].refuse_feature();
  });
  if (byte_levels == 0) {
    field.refuse(fmt::format("{}, and dew supports only byte-level and SentencePiece-style BPE",
                             field.is_null() ? "is missing" : "has no ByteLevel or Metaspace step"));
  }
}

}  // namespace dew
