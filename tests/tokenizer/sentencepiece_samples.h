#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "io/json/json.h"
#include "tokenizer/tokenizer.h"

namespace dew::test {

/// A tiny SentencePiece-style tokenizer.json, as Llama's class builds it. In the arguments here, "_" stands
/// for the mark of a space, U+2581.
class SentencePieceFile {
 public:
  using Merges = std::vector<std::pair<std::string, std::string>>;

  static std::string marked(const std::string& text) {
    std::string result;
    append_replaced(result, text, "_", "\u2581");
    return result;
  }

  /// Ids 0 to 2 are <unk>, <s> and </s>. The first `bytes` bytes follow, then `characters`, then what the
  /// merges make.
  SentencePieceFile(const std::vector<std::string>& characters, const Merges& merges,
                    int bytes = kByteTokens) {
    json["decoder"] = parse_json(TokenDecoder::sentencepiece("\u2581", true).json(), "decoder");
    json["model"] = {{"type", "BPE"},         {"unk_token", "<unk>"},    {"fuse_unk", true},
                     {"byte_fallback", true}, {"vocab", Json::object()}, {"merges", Json::array()}};
    json["added_tokens"] = Json::array();
    metaspace("first");
    for (const char* name : {"<unk>", "<s>", "</s>"}) add(name, {{"special", true}});
    for (int byte = 0; byte < bytes; ++byte) id_of(fallback_spelling(byte));
    for (const std::string& character : characters) id_of(character);
    for (const auto& [left, right] : merges) {
      json["model"]["merges"].push_back(Json::array({marked(left), marked(right)}));
      id_of(left + right);
    }
  }

  /// Enough to spell "the end".
  static SentencePieceFile words() {
    return {{"_", "t", "h", "e", "n", "d", "\u00e9"},
            {{"t", "h"}, {"th", "e"}, {"_", "the"}, {"e", "n"}, {"en", "d"}, {"_", "end"}, {"_", "_"}}};
  }

  SentencePieceFile& metaspace(const char* scheme, bool split = false) {
    json["pre_tokenizer"] = {
        {"type", "Metaspace"}, {"replacement", "\u2581"}, {"prepend_scheme", scheme}, {"split", split}};
    return *this;
  }

  /// Llama 2's own form, whose normalizer does it all.
  SentencePieceFile& legacy() {
    json["pre_tokenizer"] = nullptr;
    json["normalizer"] =
        parse_json(R"({"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "\u2581"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"}]})",
                   "normalizer");
    return *this;
  }

  SentencePieceFile& add(const std::string& name, Json flags = Json::object()) {
    flags.update({{"id", id_of(name)}, {"content", marked(name)}});
    json["added_tokens"].push_back(flags);
    return *this;
  }

  Tokenizer tokenizer() const { return Tokenizer::parse(to_line(json), "tok.json"); }

  Json json;

 private:
  TokenId id_of(const std::string& spelling) {
    Json& ids = json["model"]["vocab"];
    return ids.emplace(marked(spelling), ids.size()).first->get<TokenId>();
  }
};

/// The tokens' spellings, with "_" for the mark and "|" between them.
inline std::string spelled(const Tokenizer& tokenizer, std::span<const TokenId> ids) {
  std::string text;
  for (const TokenId id : ids)
    append_replaced(text += '|', tokenizer.vocabulary().name_of(id), "\u2581", "_");
  return text.substr(text.empty() ? 0 : 1);
}

}  // namespace dew::test
