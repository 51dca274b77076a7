#include <memory>
#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "common/tokenizer_option.h"
#include "io/file/output.h"
#include "io/json/json.h"
#include "tokenize/commands.h"
#include "tokenizer/formats/json_string.h"
#include "tokenizer/formats/rank_file.h"
#include "tokenizer/word_level.h"

namespace dew {
namespace {

/// BOS and EOS may also be ordinary tokens.
std::string token_name(const Tokenizer& tokenizer, TokenId id) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  return vocabulary.is_named(id) ? vocabulary.name_of(id) : vocabulary.tokens[id];
}

struct InfoArguments {
  TokenizerOption tokenizer;
  bool json = false;
};

/// What differs between the kinds.
struct Summary {
  explicit Summary(const Vocabulary& vocabulary) {
    if (const auto& words = vocabulary.word_level) {
      kind = "word-level-bpe";
      title = "word-level BPE";
      merges = words->merge_count();
      pattern = "whitespace";
      if (words->lowercases()) normalizer = "lowercase";
      return;
    }
    merges = vocabulary.merges.size();
    if (vocabulary.characters) {
      kind = "sentencepiece-bpe";
      title = "SentencePiece-style BPE";
    } else if (vocabulary.word_piece) {
      kind = "wordpiece";
      title = "WordPiece";
    }
    pattern = pattern_name(vocabulary).value_or("custom");
    if (const Normalizer& given = vocabulary.normalizer; !given.empty())
      normalizer = given.is_nfc() ? "NFC" : given.json();
    if (vocabulary.splitter) steps = vocabulary.splitter->identity();
  }

  std::string kind = "byte-level-bpe";
  std::string title = "byte-level BPE";
  size_t merges = 0;
  std::string pattern;
  std::optional<std::string> normalizer;
  std::optional<std::string> steps;  // as JSON, where no scanner stands for them
};

void print_json(const Tokenizer& tokenizer) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  const Summary summary(vocabulary);
  const auto token = [&](std::optional<TokenId> id) {
    return id ? Json{{"id", *id}, {"token", token_name(tokenizer, *id)}} : Json();
  };
  const auto tokens = [&](const std::vector<TokenId>& ids) {
    Json list = Json::array();
    for (const TokenId id : ids) list.push_back(token(id));
    return list;
  };
  output::line("{}", to_line({{"kind", summary.kind},
                              {"vocab_size", tokenizer.vocab_size()},
                              {"merges", summary.merges},
                              {"pattern", summary.pattern},
                              {"fingerprint", tokenizer.fingerprint()},
                              {"bos", token(tokenizer.bos())},
                              {"eos", token(tokenizer.eos())},
                              {"special_tokens", tokens(vocabulary.specials)},
                              {"added_tokens", tokens(vocabulary.added)},
                              {"normalizer", summary.normalizer ? Json(*summary.normalizer) : Json()},
                              {"ignore_merges", vocabulary.ignore_merges},
                              {"pre_tokenizer", Json::parse(summary.steps.value_or("null"))}}));
}

void print_table(const Tokenizer& tokenizer) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  const auto token = [&](std::optional<TokenId> id) {
    return id ? fmt::format("{} {}", *id, json_string(token_name(tokenizer, *id))) : "none";
  };
  const Summary summary(vocabulary);
  std::vector<std::vector<std::string>> rows = {
      {"kind", summary.title},
      {"vocab size", std::to_string(tokenizer.vocab_size())},
      {"merges", std::to_string(summary.merges)},
      {"pattern", summary.pattern == "custom" ? printable(summary.steps.value_or("")) : summary.pattern},
      {"normalizer", printable(summary.normalizer.value_or("none"))},
      {"ignore merges", vocabulary.ignore_merges ? "yes" : "no"},
      {"fingerprint", tokenizer.fingerprint()},
      {"bos", token(tokenizer.bos())},
      {"eos", token(tokenizer.eos())}};
  const auto add_rows = [&](const char* label, const std::vector<TokenId>& ids) {
    for (const TokenId id : ids) rows.push_back({id == ids.front() ? label : "", token(id)});
  };
  add_rows("special tokens", vocabulary.specials);
  add_rows("added tokens", vocabulary.added);
  output::table(rows);
}

ExitStatus info(const InfoArguments& arguments) {
  const Tokenizer tokenizer = arguments.tokenizer.load();
  if (arguments.json) {
    print_json(tokenizer);
  } else {
    print_table(tokenizer);
  }
  return ExitStatus::done;
}

}  // namespace

void add_info_command(Command tool) {
  const auto arguments = std::make_shared<InfoArguments>();
  Command command = tool.subcommand("info", "Describe a tokenizer");
  arguments->tokenizer.add_with_positional(command);
  command.flag("--json", arguments->json, "Print one JSON object");
  command.examples({"dew-tokenize info tok.json", "dew-tokenize info -t tok.json --json"});
  command.on_run([arguments] { return info(*arguments); });
}

}  // namespace dew
