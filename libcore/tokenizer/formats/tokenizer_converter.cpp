#include "tokenizer/formats/tokenizer_converter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/printable.h"
#include "tokenizer/bpe/ranked_merges.h"
#include "tokenizer/formats/json_field.h"
#include "tokenizer/formats/rank_file.h"
#include "tokenizer/formats/tokenizer_writer.h"
#include "tokenizer/pretokenize/pre_tokenizer.h"

namespace dew {
namespace {

using Losses = std::vector<std::string>;

std::string flag(std::string_view name, std::string_view value) {
  std::string text = fmt::format(" --{} '", name);
  for (const char byte : value) text += byte == '\'' ? R"('\'')" : std::string(1, byte);
  return text + "'";
}

/// For the markers that a reader of `written` would not find by itself.
std::string marker_flags(const Tokenizer& tokenizer, const Tokenizer& written) {
  const MarkerNames names = tokenizer.marker_names();
  return (written.bos() == tokenizer.bos() ? "" : flag("bos-token", names.bos.value_or(""))) +
         (written.eos() == tokenizer.eos() ? "" : flag("eos-token", names.eos.value_or("")));
}

void refuse_losses(const Losses& losses, std::string_view format, std::string_view source) {
  if (losses.empty()) return;
  throw DataError("{}: the {} format would lose {}; use --format hf", source, format,
                  fmt::join(losses, ", and "));
}

/// What only a tokenizer.json holds.
Losses common_losses(const Vocabulary& vocabulary) {
  Losses losses;
  if (vocabulary.normalizer.is_nfc()) losses.emplace_back("the NFC normaliser");
  if (stripping_of(vocabulary).any())
    losses.emplace_back("the rule that a token swallows the white space beside it");
  if (!vocabulary.added.empty()) {
    losses.push_back(fmt::format("the added tokens that are not special, such as {}",
                                 shown(vocabulary.name_of(vocabulary.added.front()))));
  } else if (!vocabulary.normalized.empty()) {
    losses.emplace_back("the order in which special tokens are looked for");
  }
  if (std::ranges::count(vocabulary.byte_ids, kNoToken) > 0) {
    losses.emplace_back("the rule that bytes with no token are left out");
  }
  return losses;
}

/// The --pattern that splits as `vocabulary` does, if there is one.
std::optional<std::string> tiktoken_pattern(const Vocabulary& vocabulary) {
  if (const std::optional<std::string_view> name = pattern_name(vocabulary)) return std::string(*name);
  const SplitStep* step = dynamic_cast<const PreTokenizer&>(*vocabulary.splitter).single_split();
  if (step == nullptr) return std::nullopt;
  try {
    const SplitStep read_back =
        SplitStep::split(from_tiktoken_dialect(step->regex), SplitStep::Behavior::only_matches);
    if (read_back.json == step->json) return step->regex;
  } catch (const RegexError&) {  // NOLINT(bugprone-empty-catch): then tiktoken has no such pattern
  }
  return std::nullopt;
}

Conversion to_tiktoken(const Tokenizer& tokenizer, std::string_view source) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  Losses losses = common_losses(vocabulary);
  const std::optional<std::string> pattern = tiktoken_pattern(vocabulary);
  if (!pattern) losses.emplace_back("the pre-tokenizer, which is not one pattern as tiktoken applies it");
  if (std::ranges::max(vocabulary.tokens, {}, &std::string::size).size() > kMaxRankedTokenBytes) {
    losses.push_back(fmt::format("the tokens of over {} bytes", kMaxRankedTokenBytes));
  }
  if (losses.empty() && !merges_follow_ranks(vocabulary)) {
    losses.emplace_back("the merges, which do not follow from the order of the ids");
  }
  refuse_losses(losses, "tiktoken", source);

  RankSettings settings{.pattern = pattern.value_or("")};
  Conversion result{write_rank_file(vocabulary), flag("pattern", settings.pattern)};
  for (const TokenId id : vocabulary.specials) {
    settings.specials.push_back(fmt::format("{}={}", vocabulary.tokens[id], id));
    result.flags += flag("special", settings.specials.back());
  }
  result.flags += marker_flags(tokenizer, read_rank_file(result.content, source, settings));
  return result;
}

Conversion to_bytebpe(const Tokenizer& tokenizer, std::string_view source) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  Losses losses = common_losses(vocabulary);
  if (const std::optional<std::string_view> name = pattern_name(vocabulary); name != "ptf") {
    losses.push_back(fmt::format("the {} pattern (it holds only ptf)", name.value_or("custom")));
  }
  if (vocabulary.ignore_merges) losses.emplace_back("ignore_merges");
  const auto uses_later_id = [](const Merge& merge) {
    return std::max(merge.pair.left, merge.pair.right) >= merge.result;
  };
  if (!vocabulary.has_standard_layout() || std::ranges::any_of(vocabulary.merges, uses_later_id)) {
    losses.emplace_back("the ids (it numbers the bytes, then the merges, then the special tokens)");
  }
  refuse_losses(losses, "bytebpe", source);
  if (vocabulary.specials.size() < 3) {
    throw DataError(
        "{}: a bytebpe file needs three special tokens, for BOS, EOS and padding; add them with "
        "--special",
        source);
  }
  const std::string content = write_bytebpe_tokenizer(vocabulary, tokenizer.bos(), tokenizer.eos());
  return {content, marker_flags(tokenizer, Tokenizer::parse(content, source))};
}

}  // namespace

void add_special(Vocabulary& vocabulary, const std::string& name, std::optional<TokenId> id) {
  if (const auto error = special_names_error({&name, 1})) throw UsageError("--special: {}", *error);
  std::vector<std::string>& tokens = vocabulary.tokens;
  const std::string bytes = from_byte_level(name).value_or(name);
  for (TokenId other = 0; other < std::ssize(tokens); ++other) {
    const bool is_taken = vocabulary.spellings() != nullptr ? vocabulary.name_of(other) == name
                                                            : tokens[other] == name || tokens[other] == bytes;
    if (!is_taken) continue;
    if (tokens[other] == name && vocabulary.is_special(other) && id.value_or(other) == other) return;
    throw UsageError("--special: {} is already token {}; choose another name", shown(name), other);
  }
  const TokenId new_id = id.value_or(static_cast<TokenId>(tokens.size()));
  if (new_id >= kMaxVocabSize) {
    throw UsageError("--special: {} is past the limit of {} tokens", shown(name), kMaxVocabSize);
  }
  if (new_id >= std::ssize(tokens)) tokens.resize(new_id + 1);
  if (!tokens[new_id].empty()) {
    throw UsageError("--special: id {} is taken by {}; give {} another", new_id, shown(tokens[new_id]),
                     shown(name));
  }
  tokens[new_id] = name;
  vocabulary.set_spelling(new_id, name);
  vocabulary.specials.insert(std::ranges::upper_bound(vocabulary.specials, new_id), new_id);
}

Tokenizer with_specials(const Tokenizer& tokenizer, std::span<const std::string> names,
                        std::string_view source) {
  if (names.empty()) return tokenizer;
  Vocabulary vocabulary = tokenizer.vocabulary();
  if (vocabulary.word_level)
    throw UsageError("--special: {} is word-level, and has no place for more", source);
  for (const std::string& name : names) add_special(vocabulary, name);
  if (vocabulary.word_piece) {
    return Tokenizer::parse(
        with_members(tokenizer.serialize(), source, {{"added_tokens", write_added_tokens(vocabulary)}}),
        source, tokenizer.marker_names());
  }
  std::string post_processor;
  JsonField::parse(tokenizer.serialize(), source,
                   [&](const JsonField& top) { post_processor = top["post_processor"].text(); });
  return Tokenizer::parse(write_hf_tokenizer(vocabulary, post_processor), source, tokenizer.marker_names());
}

Conversion convert(const Tokenizer& tokenizer, ConvertFormat format, std::string_view source) {
  if (tokenizer.vocabulary().word_level) {
    throw DataError(
        "{}: is word-level, and a byte-level file would lose its word ends and its unknown token; "
        "every dew tool takes it as it is",
        source);
  }
  if (tokenizer.vocabulary().word_piece && format != ConvertFormat::hf)
    throw DataError("{}: is WordPiece, and that format holds only byte-level BPE; use --format hf", source);
  if (tokenizer.vocabulary().characters && format != ConvertFormat::hf) {
    refuse_losses({"its merges, which start from characters where that format's start from bytes"},
                  format == ConvertFormat::tiktoken ? "tiktoken" : "bytebpe", source);
  }
  if (format == ConvertFormat::tiktoken) return to_tiktoken(tokenizer, source);
  if (format == ConvertFormat::bytebpe) return to_bytebpe(tokenizer, source);
  const std::string content = tokenizer.serialize();
  return {content, marker_flags(tokenizer, Tokenizer::parse(content, source))};
}

}  // namespace dew
