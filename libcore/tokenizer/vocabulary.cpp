#include "tokenizer/vocabulary.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/printable.h"
#include "base/units.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

/// Visible Latin-1 characters stand for themselves, and the 68 other bytes take U+0100 onward.
struct Alphabet {
  std::array<char32_t, kByteTokens> code_of_byte{};
  std::array<int, kByteTokens + 68> byte_of_code{};  // -1 for none
};

constexpr Alphabet kAlphabet = [] {
  Alphabet alphabet;
  alphabet.byte_of_code.fill(-1);
  char32_t spare = kByteTokens;
  for (int byte = 0; byte < kByteTokens; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    alphabet.code_of_byte[byte] = visible ? byte : spare++;
    alphabet.byte_of_code[alphabet.code_of_byte[byte]] = byte;
  }
  return alphabet;
}();

void append_merges(Vocabulary& vocabulary, std::span<const TokenPair> pairs, std::string_view source) {
  std::vector<std::string>& tokens = vocabulary.tokens;
  int64_t bytes = 0;
  for (const TokenPair pair : pairs) {
    const auto result = static_cast<TokenId>(tokens.size());
    if (std::min(pair.left, pair.right) < 0 || std::max(pair.left, pair.right) >= result) {
      throw DataError("{}: merges[{}] uses an id that no earlier merge makes", source, result - kByteTokens);
    }
    bytes += std::ssize(tokens[pair.left]) + std::ssize(tokens[pair.right]);
    if (bytes > kMaxVocabularyBytes) {
      throw DataError("{}: the tokens hold more than the limit of {}", source,
                      format_bytes(kMaxVocabularyBytes));
    }
    tokens.push_back(tokens[pair.left] + tokens[pair.right]);
    vocabulary.merges.push_back({pair, result});
  }
}

/// A tokenizer.json is keyed by token string, so no two tokens may share one.
void check_distinct_tokens(const Vocabulary& vocabulary, std::span<const std::string> special_names,
                           std::string_view source) {
  std::unordered_set<std::string_view> seen;
  for (const std::string& token : vocabulary.tokens) {
    if (!seen.insert(token).second) throw DataError("{}: two merges make the token {}", source, shown(token));
  }
  for (const std::string& name : special_names) {
    const std::optional<std::string> bytes = from_byte_level(name);
    if (!bytes || !seen.contains(*bytes)) continue;
    throw DataError("{}: the special token {} is also an ordinary token; give it a name such as <|name|>",
                    source, shown(name));
  }
}

}  // namespace

Vocabulary Vocabulary::standard(Pattern pattern, std::span<const TokenPair> pairs,
                                std::span<const std::string> special_names, std::string_view source) {
  if (kByteTokens + std::ssize(pairs) + std::ssize(special_names) > kMaxVocabSize) {
    throw DataError("{}: has more than the limit of {} tokens", source, kMaxVocabSize);
  }
  if (const auto error = special_names_error(special_names)) throw DataError("{}: {}", source, *error);
  Vocabulary vocabulary{.pattern = pattern};
  for (TokenId byte = 0; byte < kByteTokens; ++byte) {
    vocabulary.tokens.emplace_back(1, static_cast<char>(byte));
    vocabulary.byte_ids[byte] = byte;
  }
  append_merges(vocabulary, pairs, source);
  check_distinct_tokens(vocabulary, special_names, source);
  for (const std::string& name : special_names) {
    vocabulary.specials.push_back(static_cast<TokenId>(vocabulary.tokens.size()));
    vocabulary.tokens.push_back(name);
  }
  return vocabulary;
}

const std::vector<std::string>* Vocabulary::spellings() const {
  if (characters) return &characters->spellings;
  return word_piece ? &word_piece->spellings : nullptr;
}

void Vocabulary::set_spelling(TokenId id, std::string_view spelling) {
  const auto set_in = [&](std::vector<std::string>& all) {
    all.resize(tokens.size());
    all[id] = spelling;
  };
  if (characters) set_in(characters->spellings);
  if (word_piece) set_in(word_piece->spellings);
}

bool Vocabulary::has_standard_layout() const {
  TokenId next = 0;
  const auto is_next = [&](TokenId id) { return id == next++; };
  return !characters && std::ranges::all_of(byte_ids, is_next) &&
         std::ranges::all_of(merges, is_next, &Merge::result) && std::ranges::all_of(specials, is_next) &&
         next == std::ssize(tokens);
}

bool Vocabulary::is_special(TokenId id) const {
  return !specials.empty() && id >= specials.front() && std::ranges::binary_search(specials, id);
}

bool Vocabulary::is_named(TokenId id) const {
  return is_special(id) || std::ranges::binary_search(added, id);
}

std::string Vocabulary::name_of(TokenId id) const {
  if (const auto* all = spellings()) return (*all)[id];
  return is_named(id) && !std::ranges::binary_search(aliases, id) ? tokens[id] : to_byte_level(tokens[id]);
}

std::string Vocabulary::normalized_name_of(TokenId id) const {
  const std::string name = name_of(id);
  std::string buffer;
  return std::string(normalizer.apply(name, /*continues=*/false, buffer));
}

std::optional<std::string> special_names_error(std::span<const std::string> names) {
  std::unordered_set<std::string_view> seen;
  for (const std::string& name : names) {
    if (name.empty()) return "a special token's name is empty";
    const auto error = [&](std::string_view what) {
      return fmt::format("the special token {} {}", shown(name), what);
    };
    if (name.size() > kMaxSpecialBytes) return error(fmt::format("is over {} bytes long", kMaxSpecialBytes));
    if (!is_utf8(name)) return error("is not UTF-8");
    if (!seen.insert(name).second) return error("is listed twice");
    if (from_byte_level(name).value_or("").size() == 1) return error("is also the name of a byte's token");
  }
  return std::nullopt;
}

std::string to_byte_level(std::string_view bytes) {
  std::string characters;
  for (const char byte : bytes) append_utf8(characters, kAlphabet.code_of_byte[static_cast<uint8_t>(byte)]);
  return characters;
}

std::optional<std::string> from_byte_level(std::string_view characters) {
  std::string bytes;
  while (!characters.empty()) {
    const auto [code, length] = first_character(characters);
    if (code >= kAlphabet.byte_of_code.size() || kAlphabet.byte_of_code[code] < 0) return std::nullopt;
    bytes += static_cast<char>(kAlphabet.byte_of_code[code]);
    characters.remove_prefix(length);
  }
  return bytes;
}

}  // namespace dew
