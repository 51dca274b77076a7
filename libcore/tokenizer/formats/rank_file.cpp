#include "tokenizer/formats/rank_file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_set>

#include "base/error.h"
#include "base/printable.h"
#include "io/file/base64.h"
#include "tokenizer/bpe/ranked_merges.h"
#include "tokenizer/formats/foreign_files.h"
#include "tokenizer/formats/tokenizer_converter.h"
#include "tokenizer/formats/tokenizer_reader.h"
#include "tokenizer/formats/tokenizer_writer.h"
#include "tokenizer/pretokenize/pre_tokenizer.h"

namespace dew {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

struct NamedRegex {
  std::string_view name;
  std::string_view regex;
};

constexpr std::array kNamedRegexes = {
    NamedRegex{"cl100k", R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+)"
                         R"(| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s)"},
    NamedRegex{"o200k", R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
                        R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
                        R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
                        R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
                        R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
    NamedRegex{"tekken", R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
                         R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
                         R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"}};

/// The special tokens of OpenAI's own files, each of which is known by its pattern and its number of ranks.
std::vector<std::string> published_specials(std::optional<std::string_view> pattern, int64_t ranks) {
  if (pattern == "gpt2" && (ranks == 50'256 || ranks == 50'280)) return {"<|endoftext|>=50256"};
  if (pattern == "o200k" && ranks == 199'998) return {"<|endoftext|>=199999", "<|endofprompt|>=200018"};
  if (pattern != "cl100k" || ranks != 100'256) return {};
  return {"<|endoftext|>=100257", "<|fim_prefix|>=100258", "<|fim_middle|>=100259", "<|fim_suffix|>=100260",
          "<|endofprompt|>=100276"};
}

std::optional<int64_t> read_number(std::string_view digits) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  const bool is_whole = error == std::errc() && end == digits.data() + digits.size() && number >= 0;
  return is_whole ? std::optional(number) : std::nullopt;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

struct Entry {
  std::string token;
  int64_t rank;
};

std::optional<Entry> read_entry(std::string_view line) {
  const size_t gap = std::min(line.find_first_of(kBlanks), line.size());
  std::optional<std::string> token = from_base64(line.substr(0, gap));
  const std::optional<int64_t> rank = read_number(trimmed(line.substr(gap)));
  return token && rank ? std::optional(Entry{std::move(*token), *rank}) : std::nullopt;
}

Vocabulary read_ranks(std::string_view content, std::string_view source) {
  Vocabulary vocabulary;
  vocabulary.byte_ids.fill(kNoToken);
  std::unordered_set<std::string> seen;
  for (int64_t number = 1; !content.empty(); ++number) {
    const size_t length = std::min(content.find_first_of("\r\n"), content.size());
    const std::string_view line = trimmed(content.substr(0, length));
    content.remove_prefix(std::min(length + (content.substr(length, 2) == "\r\n" ? 2 : 1), content.size()));
    if (line.empty()) continue;
    const auto error = [&](std::string_view what) {
      return DataError("{}: line {}: {} {}", source, number, shown(line), what);
    };
    std::optional<Entry> entry = read_entry(line);
    if (!entry) throw error("is not a token in base64, a space and a rank");
    auto& [token, rank] = *entry;
    if (rank >= kMaxVocabSize) throw error(fmt::format("is past the limit of {} tokens", kMaxVocabSize));
    if (token.size() > kMaxRankedTokenBytes)
      throw error(fmt::format("is over {} bytes", kMaxRankedTokenBytes));
    if (rank >= std::ssize(vocabulary.tokens)) vocabulary.tokens.resize(rank + 1);
    if (!vocabulary.tokens[rank].empty()) throw error("repeats an earlier line's rank");
    if (!seen.insert(token).second) throw error("repeats an earlier line's token");
    if (token.size() == 1) vocabulary.byte_ids[static_cast<uint8_t>(token[0])] = static_cast<TokenId>(rank);
    vocabulary.tokens[rank] = std::move(token);
  }
  for (int byte = 0; byte < kByteTokens; ++byte) {
    if (vocabulary.byte_ids[byte] != kNoToken) continue;
    throw DataError("{}: has no token for byte 0x{:02x}; is the file cut short?", source, byte);
  }
  return vocabulary;
}

/// tiktoken leaves out the text between two matches.
SplitStep step_for(std::string_view regex) {
  return SplitStep::split(from_tiktoken_dialect(regex), SplitStep::Behavior::only_matches);
}

std::pair<std::string, std::optional<TokenId>> read_special(const std::string& text) {
  const size_t sign = text.rfind('=');
  const std::optional<int64_t> id =
      sign == std::string::npos ? std::nullopt : read_number(text.substr(sign + 1));
  if (!id) return {text, std::nullopt};
  return {text.substr(0, sign), static_cast<TokenId>(std::min(*id, kMaxVocabSize))};
}

}  // namespace

void set_pattern(Vocabulary& vocabulary, std::string_view given) {
  std::string_view name = given.ends_with("_base") ? given.substr(0, given.rfind('_')) : given;
  if (name == "r50k" || name == "p50k") name = "gpt2";
  for (const Pattern pattern : kPatterns) {
    vocabulary.pattern = pattern;
    if (name == name_of(pattern)) return;
  }
  const auto* known = std::ranges::find(kNamedRegexes, name, &NamedRegex::name);
  if (known == kNamedRegexes.end() && given.find_first_of("\\[|+*.") == std::string_view::npos) {
    throw UsageError(
        "--pattern: {} is not gpt2, r50k, p50k, cl100k, o200k, tekken, llama3, qwen2, smollm2 or ptf, "
        "nor a regular expression",
        shown(given));
  }
  try {
    const SplitStep step = step_for(known != kNamedRegexes.end() ? known->regex : given);
    vocabulary.splitter = std::make_shared<PreTokenizer>(std::vector{step, SplitStep::byte_level(false)});
  } catch (const RegexError& error) {
    throw UsageError("--pattern: the expression {}", error.what());
  }
}

bool is_rank_file(std::string_view content) {
  content = trimmed(content);
  return read_entry(content.substr(0, content.find_first_of("\r\n"))).has_value();
}

Tokenizer read_rank_file(std::string_view content, std::string_view source, const RankSettings& settings) {
  Vocabulary vocabulary = read_ranks(content, source);
  set_pattern(vocabulary, settings.pattern);
  recover_merges(vocabulary);

  const int64_t ranks = std::ssize(vocabulary.tokens) - std::ranges::count(vocabulary.tokens, "");
  const auto has_id = [](const std::string& special) { return read_special(special).second.has_value(); };
  std::vector<std::string> specials;
  if (std::ranges::none_of(settings.specials, has_id)) {
    specials = published_specials(pattern_name(vocabulary), ranks);
  }
  specials.insert(specials.end(), settings.specials.begin(), settings.specials.end());
  for (const std::string& special : specials) {
    const auto [name, id] = read_special(special);
    add_special(vocabulary, name, id);
  }
  for (const std::optional<std::string>& name : {settings.markers.bos, settings.markers.eos}) {
    if (name && !name->empty() && std::ranges::count(vocabulary.tokens, *name) == 0)
      add_special(vocabulary, *name);
  }
  return Tokenizer::parse(write_hf_tokenizer(vocabulary), source, settings.markers);
}

Tokenizer load_rank_file(const Path& file, const RankSettings& settings) {
  const std::string bytes = read_file(file, kMaxTokenizerFileBytes);
  const std::string_view content = without_byte_order_mark(bytes);
  if (trimmed(content).starts_with('{')) {
    throw UsageError("--pattern: is for tiktoken rank files, and {} is JSON; drop it", file.string());
  }
  if (!is_rank_file(content)) refuse_other_formats(content, file.string());
  return read_rank_file(content, file.string(), settings);
}

std::string write_rank_file(const Vocabulary& vocabulary) {
  std::string content;
  for (TokenId id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    if (has_rank(vocabulary, id)) content += fmt::format("{} {}\n", to_base64(vocabulary.tokens[id]), id);
  }
  return content;
}

std::optional<std::string_view> pattern_name(const Vocabulary& vocabulary) {
  if (!vocabulary.splitter) return name_of(vocabulary.pattern);
  const auto* steps = dynamic_cast<const PreTokenizer*>(vocabulary.splitter.get());
  if (steps == nullptr || steps->single_split() == nullptr) return std::nullopt;
  for (const auto& [name, regex] : kNamedRegexes) {
    if (steps->single_split()->json == step_for(regex).json) return name;
  }
  return std::nullopt;
}

}  // namespace dew
