#include "tokenizer/formats/tokenizer_writer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <vector>

#include "base/error.h"
#include "io/file/sha256.h"
#include "tokenizer/formats/json_string.h"
#include "tokenizer/pretokenize/splitter.h"

// The files are written as text: Json finds keys by scanning, which is too slow for a vocabulary.
namespace dew {
namespace {

/// PyTensorForge's name for the ptf pattern.
constexpr std::string_view kBytebpePattern = "gpt2";

std::string merges_as_ids(const Vocabulary& vocabulary) {
  std::vector<std::string> pairs;
  pairs.reserve(vocabulary.merges.size());
  for (const Merge& merge : vocabulary.merges) {
    pairs.push_back(fmt::format("[{}, {}]", merge.pair.left, merge.pair.right));
  }
  return fmt::format("[{}]", fmt::join(pairs, ", "));
}

std::vector<std::string> quoted_specials(const Vocabulary& vocabulary) {
  std::vector<std::string> names;
  names.reserve(vocabulary.specials.size());
  for (const TokenId id : vocabulary.specials) {
    names.push_back(json_string(vocabulary.tokens[id], Escape::non_ascii));
  }
  return names;
}

/// The inside of a JSON array or object that stands `indent` spaces in, with one element on each line.
template <class Line>
std::string lines(size_t count, size_t indent, const Line& line) {
  std::string text;
  for (size_t index = 0; index < count; ++index) {
    text.append(index == 0 ? "\n" : ",\n").append(indent + 2, ' ').append(line(index));
  }
  return count == 0 ? text : text.append("\n").append(indent, ' ');
}

std::string byte_level(bool use_regex) {
  return fmt::format(R"({{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, )"
                     R"("use_regex": {}}})",
                     use_regex);
}

std::string pre_tokenizer(const Vocabulary& vocabulary) {
  if (vocabulary.splitter) return vocabulary.splitter->identity();
  const Pattern pattern = vocabulary.pattern;
  if (pattern == Pattern::gpt2) return byte_level(true);
  if (pattern == Pattern::smollm2) {
    return fmt::format(R"({{"type": "Sequence", "pretokenizers": [
    {{"type": "Digits", "individual_digits": true}},
    {}
  ]}})",
                       byte_level(true));
  }
  return fmt::format(R"({{"type": "Sequence", "pretokenizers": [
    {{"type": "Split", "pattern": {{"Regex": {}}}, "behavior": "Isolated", "invert": false}},
    {}
  ]}})",
                     json_string(regex_of(pattern)), byte_level(false));
}

}  // namespace

std::string write_added_tokens(const Vocabulary& vocabulary) {
  std::vector<TokenId> named;
  std::ranges::merge(vocabulary.specials, vocabulary.added, std::back_inserter(named));
  const Stripping& stripping = stripping_of(vocabulary);
  const auto added_token = [&](size_t index) {
    const TokenId id = named[index];
    return fmt::format(R"({{"id": {}, "content": {}, "single_word": false, "lstrip": {}, )"
                       R"("rstrip": {}, "normalized": {}, "special": {}}})",
                       id, json_string(vocabulary.name_of(id)), stripping.left.contains(id),
                       stripping.right.contains(id), std::ranges::binary_search(vocabulary.normalized, id),
                       vocabulary.is_special(id));
  };
  return fmt::format("[{}]", lines(named.size(), 2, added_token));
}

std::string write_hf_tokenizer(const Vocabulary& vocabulary, std::string_view post_processor) {
  if (vocabulary.word_level || vocabulary.word_piece) throw InternalError("only BPE is written anew");
  const auto name = [&](TokenId id) { return vocabulary.name_of(id); };
  std::vector<TokenId> used;
  for (TokenId id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    if (!vocabulary.tokens[id].empty()) used.push_back(id);
  }
  const auto entry = [&](size_t index) {
    return fmt::format("{}: {}", json_string(name(used[index])), used[index]);
  };
  // A merge is one string, which old and new readers both take, unless a half holds a space.
  const auto has_space = [&](const Merge& merge) {
    return name(merge.result).find(' ') != std::string::npos;
  };
  const bool writes_pairs = vocabulary.characters && std::ranges::any_of(vocabulary.merges, has_space);
  const auto merge = [&](size_t rank) {
    const TokenPair pair = vocabulary.merges[rank].pair;
    return writes_pairs ? fmt::format("[{}, {}]", json_string(name(pair.left)), json_string(name(pair.right)))
                        : json_string(name(pair.left) + " " + name(pair.right));
  };
  const CharacterAlphabet no_characters;
  const CharacterAlphabet& characters = vocabulary.characters ? *vocabulary.characters : no_characters;
  return fmt::format(R"({{
  "version": "1.0",
  "truncation": null,
  "padding": null,
  "added_tokens": {},
  "normalizer": {},
  "pre_tokenizer": {},
  "post_processor": {},
  "decoder": {},
  "model": {{
    "type": "BPE",
    "dropout": null,
    "unk_token": {},
    "continuing_subword_prefix": null,
    "end_of_word_suffix": null,
    "fuse_unk": {},
    "byte_fallback": {},
    "ignore_merges": {},
    "vocab": {{{}}},
    "merges": [{}]
  }}
}}
)",
                     write_added_tokens(vocabulary), vocabulary.normalizer.json(), pre_tokenizer(vocabulary),
                     post_processor, vocabulary.decoder.json(),
                     characters.unknown == kNoToken ? "null" : json_string(name(characters.unknown)),
                     characters.fuses_unknown, characters.has_byte_fallback, vocabulary.ignore_merges,
                     lines(used.size(), 4, entry), lines(vocabulary.merges.size(), 4, merge));
}

std::string write_bytebpe_tokenizer(const Vocabulary& vocabulary, std::optional<TokenId> bos,
                                    std::optional<TokenId> eos) {
  const std::vector<std::string> names = quoted_specials(vocabulary);
  if (vocabulary.splitter || vocabulary.pattern != Pattern::ptf || !vocabulary.has_standard_layout() ||
      names.size() < 3) {
    throw InternalError("this vocabulary does not fit a bytebpe file");
  }
  // BOS, EOS and padding. A role that is not filled goes to the first special token that has none.
  std::array<std::string, 3> roles;
  const auto fill = [&](std::string& role, std::optional<TokenId> id) {
    if (id && vocabulary.is_special(*id)) role = names[*id - vocabulary.specials.front()];
  };
  fill(roles[0], bos);
  fill(roles[1], eos);
  const auto is_free = [&](const std::string& name) { return std::ranges::count(roles, name) == 0; };
  for (std::string& role : roles) {
    if (role.empty()) role = *std::ranges::find_if(names, is_free);
  }
  return fmt::format(R"({{"type": "bytebpe", "format_version": 1, "pattern": "{}", "bos_token": {}, )"
                     R"("eos_token": {}, "pad_token": {}, "special_tokens": [{}], "merges": {}, )"
                     R"("vocab_size": {}, "fingerprint": "{}"}})",
                     kBytebpePattern, roles[0], roles[1], roles[2], fmt::join(names, ", "),
                     merges_as_ids(vocabulary), vocabulary.tokens.size(), fingerprint_of(vocabulary));
}

std::string unknown_rule_of(const Vocabulary& vocabulary) {
  if (const std::optional<WordPieceAlphabet>& words = vocabulary.word_piece) {
    return fmt::format("wordpiece {} {} {} {}", words->model_size, words->unknown, words->max_word_characters,
                       json_string(words->prefix));
  }
  const std::optional<CharacterAlphabet>& characters = vocabulary.characters;
  if (!characters || std::ranges::count(vocabulary.byte_ids, kNoToken) == 0) return "";
  return fmt::format("unknown {} {} {}", characters->has_byte_fallback, characters->unknown,
                     characters->fuses_unknown);
}

std::string fingerprint_of(const Vocabulary& vocabulary) {
  Sha256 hash;
  hash.add(merges_as_ids(vocabulary));
  hash.add(fmt::format("[{}]", fmt::join(quoted_specials(vocabulary), ", ")));
  if (vocabulary.splitter) {
    hash.add(vocabulary.splitter->identity());
  } else {
    hash.add(vocabulary.pattern == Pattern::ptf ? kBytebpePattern : regex_of(vocabulary.pattern));
  }
  if (!vocabulary.has_standard_layout()) {  // then the merges do not imply the ids
    const auto& tokens = vocabulary.spellings() != nullptr ? *vocabulary.spellings() : vocabulary.tokens;
    for (const std::string& token : tokens) hash.add(fmt::format("{}:", token.size())).add(token);
    hash.add(fmt::format("[{}]", fmt::join(vocabulary.specials, ", ")));
  }
  if (!vocabulary.added.empty()) hash.add(fmt::format("added[{}]", fmt::join(vocabulary.added, ", ")));
  if (!vocabulary.aliases.empty()) hash.add(fmt::format("spelled[{}]", fmt::join(vocabulary.aliases, ", ")));
  if (!vocabulary.normalized.empty())
    hash.add(fmt::format("late[{}]", fmt::join(vocabulary.normalized, ", ")));
  if (const Stripping& stripping = stripping_of(vocabulary); stripping.any()) {
    hash.add(fmt::format("strip[{}][{}]", fmt::join(stripping.left, ", "), fmt::join(stripping.right, ", ")));
  }
  if (const Normalizer& normalizer = vocabulary.normalizer; !normalizer.empty())
    hash.add(normalizer.is_nfc() ? "nfc" : normalizer.json());
  hash.add(unknown_rule_of(vocabulary));
  if (vocabulary.ignore_merges) hash.add("ignore_merges");
  return hash.finish_hex().substr(0, 16);
}

}  // namespace dew
