#include "tokenizer/formats/tokenizer_reader.h"

#include <algorithm>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/printable.h"
#include "io/json/json.h"
#include "tokenizer/bpe/piece_map.h"
#include "tokenizer/formats/decoder_reader.h"
#include "tokenizer/formats/foreign_files.h"
#include "tokenizer/formats/json_field.h"
#include "tokenizer/formats/metaspace_reader.h"
#include "tokenizer/formats/normalizer_reader.h"
#include "tokenizer/formats/pipeline_steps.h"
#include "tokenizer/formats/post_processor.h"
#include "tokenizer/formats/pre_tokenizer_reader.h"
#include "tokenizer/formats/tokenizer_writer.h"
#include "tokenizer/pretokenize/bert_splitter.h"
#include "tokenizer/word_level.h"

namespace dew {
namespace {

void expect_null(const JsonField& field) {
  if (!field.is_null()) field.refuse_feature();
}

void expect_string(const JsonField& field, std::string_view value) {
  if (field.string() != value) field.refuse_feature();
}

void expect_false(const JsonField& field) {
  if (field.boolean(false)) field.refuse_feature();
}

TokenId read_id(const JsonField& field) {
  return static_cast<TokenId>(field.integer(0, kMaxVocabSize - 1));
}

void check_hf_features(const JsonField& top) {
  const JsonField model = top["model"];
  refuse_other_models(top);
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key].is_null()) expect_string(model[key], "");
  }
  if (model["dropout"].text() != "0.0") expect_null(model["dropout"]);
}

/// Control characters, and bytes that UTF-8 holds only for unassigned or private planes, or never.
bool is_rare_byte(int byte) {
  if (byte < ' ') return byte != '\t' && byte != '\n' && byte != '\r';
  return byte == 0x7F || byte == 0xC0 || byte == 0xC1 || byte > 0xF0;
}

class HfReader {
 public:
  TokenizerFile read(const JsonField& top) {
    is_word_piece(top["model"]) ? read_word_piece(top) : read_bpe(top);
    const PostProcessorTokens around = read_post_processor(top["post_processor"], vocabulary_);
    const auto marker = [&](const std::vector<TokenId>& ids,
                            const std::string& berts) -> std::optional<std::string> {
      if (ids.size() == 1) return vocabulary_.tokens[ids.front()];
      const TokenId* id = vocabulary_.word_piece ? ids_.find(berts) : nullptr;
      return id != nullptr && vocabulary_.is_special(*id) ? std::optional(berts) : std::nullopt;
    };
    const MarkerNames markers = {.bos = marker(around.before, "[CLS]"), .eos = marker(around.after, "[SEP]")};
    return {.format = TokenizerFormat::hf,
            .vocabulary = std::move(vocabulary_),
            .markers = markers,
            .truncates_or_pads = !top["truncation"].is_null() || !top["padding"].is_null()};
  }

 private:
  void read_bpe(const JsonField& top) {
    check_hf_features(top);
    vocabulary_.normalizer = read_normalizer(top["normalizer"]);
    const std::optional<SpaceMarking> marking =
        read_space_marking(top["pre_tokenizer"], vocabulary_.normalizer);
    marking ? read_sentencepiece_style(top, *marking) : read_byte_level(top);
  }

  void read_word_piece(const JsonField& top) {
    const JsonField model = top["model"];
    if (!has_step(top["pre_tokenizer"], "BertPreTokenizer")) {
      top["pre_tokenizer"].refuse(fmt::format(
          "is {:.160}, but dew supports WordPiece only with BertPreTokenizer", top["pre_tokenizer"].text()));
    }
    for_each_step(top["pre_tokenizer"], "pretokenizers",
                  [](const JsonField& step) { expect_string(step["type"], "BertPreTokenizer"); });
    vocabulary_.byte_ids.fill(kNoToken);
    vocabulary_.normalizer = read_word_piece_normalizer(top["normalizer"]);
    WordPieceAlphabet& words = vocabulary_.word_piece.emplace();
    words.prefix = model["continuing_subword_prefix"].string();
    words.max_word_characters =
        model["max_input_chars_per_word"].integer(0, std::numeric_limits<int64_t>::max());
    vocabulary_.decoder = read_word_piece_decoder(top["decoder"], words.prefix);
    read_vocab(model["vocab"]);
    words.model_size = static_cast<TokenId>(vocabulary_.tokens.size());
    words.spellings.resize(words.model_size);
    words.unknown = read_token_name(model["unk_token"]);
    if (!top["added_tokens"].is_null()) read_added_tokens(top["added_tokens"]);
    expect_distinct_normalized_names(top["added_tokens"]);
    vocabulary_.splitter = std::make_shared<BertSplitter>(vocabulary_, stripping_);
  }

  /// Hugging Face never ends a search for an empty name, and does not define which of two equal ones it
  /// finds.
  void expect_distinct_normalized_names(const JsonField& list) const {
    std::map<std::string, TokenId> seen;
    for (const TokenId id : vocabulary_.normalized) {
      const auto [first, is_new] = seen.emplace(vocabulary_.normalized_name_of(id), id);
      if (is_new && !first->first.empty()) continue;
      list.refuse(fmt::format(
          "has {}, which the normalizer {}; make its \"normalized\" false", shown(vocabulary_.name_of(id)),
          is_new ? "removes" : "makes the same as " + shown(vocabulary_.name_of(first->second))));
    }
  }

  TokenId read_token_name(const JsonField& name) const {
    const TokenId* id = ids_.find(name.string());
    if (id == nullptr) name.refuse(fmt::format("is {}, which model.vocab lacks", shown(name.string())));
    return *id;
  }

  void read_byte_level(const JsonField& top) {
    const JsonField model = top["model"];
    check_pre_tokenizer(top["pre_tokenizer"]);
    expect_false(model["byte_fallback"]);
    if (!vocabulary_.normalizer.empty() && !vocabulary_.normalizer.is_nfc())
      top["normalizer"].refuse_feature();
    vocabulary_.ignore_merges = model["ignore_merges"].boolean(false);
    if (!vocabulary_.normalizer.empty() && vocabulary_.ignore_merges) {
      model["ignore_merges"].refuse("is set beside a normalizer, which dew does not support");
    }
    read_tokens(top);
    read_pre_tokenizer(top["pre_tokenizer"], stripping_, vocabulary_);
    if (vocabulary_.ignore_merges) expect_byte_level_tokens(model["vocab"]);
    find_bytes(model);
    model["merges"].for_each_element([&](const JsonField& merge) { read_merge(merge); });
  }

  void read_sentencepiece_style(const JsonField& top, const SpaceMarking& marking) {
    const JsonField model = top["model"];
    expect_false(model["ignore_merges"]);
    CharacterAlphabet& characters = vocabulary_.characters.emplace(
        CharacterAlphabet{.space_mark = marking.mark,
                          .has_byte_fallback = model["byte_fallback"].boolean(false),
                          .fuses_unknown = model["fuse_unk"].boolean(false)});
    read_tokens(top);
    if (!model["unk_token"].is_null()) characters.unknown = read_token_name(model["unk_token"]);
    find_characters(model["vocab"], characters);
    model["merges"].for_each_element([&](const JsonField& merge) { read_merge(merge); });
    // Normalized tokens are found between the two stages, where a space and its mark still differ.
    if (vocabulary_.normalized.empty()) drop_space_marking(vocabulary_.normalizer, marking.mark);
    vocabulary_.splitter = std::make_shared<Metaspace>(marking.settings, vocabulary_, stripping_);
  }

  void read_tokens(const JsonField& top) {
    const JsonField model = top["model"];
    vocabulary_.decoder = read_decoder(top["decoder"], vocabulary_.characters);
    read_vocab(model["vocab"]);
    if (!top["added_tokens"].is_null()) read_added_tokens(top["added_tokens"]);
  }

  void read_vocab(const JsonField& vocab) {
    int64_t size = 0;
    vocab.for_each_member([&](std::string_view, const JsonField&) { ++size; });
    if (size > kMaxVocabSize)
      vocab.refuse(fmt::format("has more than the limit of {} tokens", kMaxVocabSize));
    vocabulary_.tokens.resize(size);
    contents_.resize(size);
    ids_.reserve(size);
    vocab.for_each_member([&](std::string_view content, const JsonField& field) {
      const auto id = read_id(field);
      if (id >= std::ssize(vocabulary_.tokens)) vocabulary_.tokens.resize(id + 1);
      // Whisper has an id that nothing uses, and a vocab.txt may have a blank line.
      if (content.empty() && (id + 1 < size || vocabulary_.word_piece)) return;
      if (content.empty()) field.refuse("is an empty token");
      const size_t before = ids_.size();
      ids_[content] = id;
      if (ids_.size() == before) field.refuse("is listed twice");
      // WordPiece's bare prefix has no bytes.
      const auto& words = vocabulary_.word_piece;
      if (!vocabulary_.tokens[id].empty() ||
          (words && id < std::ssize(words->spellings) && !words->spellings[id].empty()))
        field.refuse(fmt::format("shares id {} with another token", id));
      vocabulary_.tokens[id] = vocabulary_.decoder.bytes_of(content);
      vocabulary_.set_spelling(id, content);
      if (id < size) contents_[id] = content;
    });
    has_unused_ids_ = std::ssize(vocabulary_.tokens) > size;
  }

  void read_added_tokens(const JsonField& list) {
    std::vector<std::string> names;
    std::set<std::string> byte_names;
    list.for_each_element([&](const JsonField& token) {
      expect_false(token["single_word"]);
      const std::string name(token["content"].string());
      // Decoding would drop a special token, so one that is also a byte's is taken as an ordinary added one.
      const bool spells_byte = from_byte_level(name).value_or("").size() == 1 ||
                               (vocabulary_.characters &&
                                (fallback_byte(name) >= 0 || name == vocabulary_.characters->space_mark));
      const bool is_byte = spells_byte && (vocabulary_.word_piece || ids_.find(name) != nullptr);
      if (!is_byte) names.push_back(name);
      if (is_byte && !byte_names.insert(name).second) token["content"].refuse("is listed twice");
      const bool is_special = token["special"].boolean(false) && (!is_byte || vocabulary_.word_piece);
      const TokenId id = add_token(name, is_special, token["id"]);
      if (token["lstrip"].boolean(false)) stripping_.left.insert(id);
      if (token["rstrip"].boolean(false)) stripping_.right.insert(id);
      if (!token["normalized"].boolean(false)) return;
      vocabulary_.normalized.push_back(id);
      std::string buffer;
      const std::string_view normalized = vocabulary_.normalizer.apply(name, /*continues=*/false, buffer);
      if (normalized == name) return;
      if (vocabulary_.spellings() == nullptr)
        token["content"].refuse("is changed by the normalizer, which dew does not support");
      // It is matched with its prefix space, so it gives that back.
      if (!token["special"].boolean(false)) vocabulary_.tokens[id] = vocabulary_.decoder.bytes_of(normalized);
    });
    if (const auto error = special_names_error(names)) list.refuse(fmt::format("is wrong: {}", *error));
    std::ranges::sort(vocabulary_.specials);
    std::ranges::sort(vocabulary_.added);
    std::ranges::sort(vocabulary_.aliases);
    std::ranges::sort(vocabulary_.normalized);
    // One pass then finds the same names.
    if (vocabulary_.normalizer.empty() && vocabulary_.normalized.size() == list.size())
      vocabulary_.normalized.clear();
  }

  /// Hugging Face ignores the stated id: a token keeps its id in the vocabulary, or takes the next one.
  TokenId add_token(const std::string& name, bool special, const JsonField& stated) {
    std::vector<std::string>& tokens = vocabulary_.tokens;
    const TokenId* known = ids_.find(name);
    if (known == nullptr && has_unused_ids_) {
      stated.refuse("is not in model.vocab, whose ids have gaps; Hugging Face would give it another id");
    }
    const TokenId id = known != nullptr ? *known : static_cast<TokenId>(tokens.size());
    if (read_id(stated) != id) {
      stated.refuse(fmt::format("is {}, but the vocabulary gives {} id {}", stated.text(), shown(name), id));
    }
    if (known == nullptr) tokens.emplace_back();
    vocabulary_.set_spelling(id, name);
    if (vocabulary_.spellings() != nullptr) {
      tokens[id] = special ? name : vocabulary_.decoder.bytes_of(name);
    } else if (!special && known != nullptr && tokens[id] != name) {
      vocabulary_.aliases.push_back(id);
    } else {
      tokens[id] = name;
    }
    (special ? vocabulary_.specials : vocabulary_.added).push_back(id);
    return id;
  }

  /// ignore_merges looks pieces up by their bytes, so every ordinary entry must be in the byte-level
  /// alphabet.
  void expect_byte_level_tokens(const JsonField& vocab) const {
    vocab.for_each_member([&](std::string_view content, const JsonField& field) {
      if (from_byte_level(content) || vocabulary_.is_named(read_id(field))) return;
      field.refuse("does not spell bytes, which dew does not support with ignore_merges");
    });
  }

  void find_bytes(const JsonField& model) {
    for (int byte = 0; byte < kByteTokens; ++byte) {
      const TokenId* found = ids_.find(to_byte_level(std::string(1, static_cast<char>(byte))));
      vocabulary_.byte_ids[byte] = found != nullptr ? *found : kNoToken;
      if (found != nullptr) continue;
      if (!is_rare_byte(byte)) model["vocab"].refuse(fmt::format("has no token for byte 0x{:02x}", byte));
      expect_null(model["unk_token"]);
    }
  }

  void find_characters(const JsonField& vocab, const CharacterAlphabet& characters) {
    for (int byte = 0; byte < kByteTokens; ++byte) {
      const std::string own = byte == ' ' ? characters.space_mark : std::string(1, static_cast<char>(byte));
      const TokenId* found = ids_.find(own);
      if (found != nullptr && vocabulary_.is_special(*found)) found = nullptr;
      if (found == nullptr && byte == ' ')
        vocab.refuse(fmt::format("has no token {}, for a space", shown(own)));
      if (found == nullptr && characters.has_byte_fallback) found = ids_.find(fallback_spelling(byte));
      vocabulary_.byte_ids[byte] = found != nullptr ? *found : kNoToken;
    }
  }

  void read_merge(const JsonField& merge) {
    const auto [left, right] = merge_halves(merge);
    const auto id_of = [&](std::string_view content, TokenId guess = kNoToken) {
      const bool is_guessed = guess > 0 && guess < std::ssize(contents_) && contents_[guess] == content;
      const TokenId* found = is_guessed ? &guess : ids_.find(content);
      if (found == nullptr) merge.refuse(fmt::format("needs {}, which model.vocab lacks", shown(content)));
      if (vocabulary_.is_special(*found)) {
        merge.refuse(
            fmt::format("involves the special token {}, which dew does not support", shown(content)));
      }
      // The pre-tokenizer judges where merges can join text by the characters that they spell.
      if (const auto& characters = vocabulary_.characters;
          characters && (*found == characters->unknown || fallback_byte(content) >= 0)) {
        merge.refuse(
            fmt::format("involves {}, which spells no text; dew does not support that", shown(content)));
      }
      return *found;
    };
    // Most files number their tokens in the order of the merges, which spares a search.
    std::vector<Merge>& merges = vocabulary_.merges;
    const TokenId next = merges.empty() ? kNoToken : merges.back().result + 1;
    merges.push_back({{id_of(left), id_of(right)}, id_of(joined_.assign(left).append(right), next)});
  }

  Vocabulary vocabulary_{};
  PieceMap<TokenId> ids_;                   // by token string
  std::vector<std::string_view> contents_;  // by id, for the lower ones
  bool has_unused_ids_ = false;
  std::string joined_;
  Stripping stripping_;
};

TokenizerFile read_bytebpe(const JsonField& top, std::string_view source) {
  if (top["format_version"].text() != "1") top["format_version"].refuse_feature();
  expect_string(top["pattern"], "gpt2");
  std::vector<TokenPair> pairs;
  top["merges"].for_each_element([&](const JsonField& merge) {
    if (merge.size() != 2) merge.refuse("is not a pair of ids");
    pairs.push_back({read_id(merge.at(0)), read_id(merge.at(1))});
  });
  std::vector<std::string> specials;
  top["special_tokens"].for_each_element(
      [&](const JsonField& name) { specials.emplace_back(name.string()); });
  const auto marker = [&](const JsonField& field) {
    std::string name(field.is_null() ? "" : field.string());
    if (!name.empty() && std::ranges::count(specials, name) == 0) field.refuse("is not in special_tokens");
    return name;
  };

  TokenizerFile file{.format = TokenizerFormat::bytebpe,
                     .vocabulary = Vocabulary::standard(Pattern::ptf, pairs, specials, source),
                     .markers = {marker(top["bos_token"]), marker(top["eos_token"])}};
  const std::string actual = fingerprint_of(file.vocabulary);
  if (const JsonField stated = top["fingerprint"]; !stated.is_null() && stated.string() != actual) {
    stated.refuse(fmt::format("is {}, but the content gives \"{}\": the file was edited or damaged",
                              shown(stated.string()), actual));
  }
  return file;
}

TokenizerFile read_word_level(const JsonField& top) {
  if (!top["type"].is_null()) expect_string(top["type"], "bpe");
  return {.format = TokenizerFormat::word_level,
          .vocabulary = WordLevel::read(top),
          .markers = {std::string(top["bos_token"].string()), std::string(top["eos_token"].string())}};
}

TokenizerFile read_any(const JsonField& top, std::string_view source) {
  if (!top.is_object()) top.refuse("is not a tokenizer: it holds no JSON object");
  if (top["model"].is_object() && !top["model"]["vocab"].is_null()) return HfReader().read(top);
  if (top["word_to_index"].is_object()) return read_word_level(top);
  if (!top["type"].is_string() || top["merges"].is_null()) refuse_other_json(top);
  expect_string(top["type"], "bytebpe");
  return read_bytebpe(top, source);
}

/// A name, an object that holds one, or null for no such token.
std::optional<std::string> read_marker(const Json& config, const char* key, std::string_view source) {
  if (!config.contains(key)) return std::nullopt;
  const Json& field = config[key];
  if (field.is_null()) return "";
  const Json name = token_content(field);
  if (!name.is_string()) throw DataError("{}: {} must be a token's name, or null", source, key);
  return name.get<std::string>();
}

}  // namespace

std::pair<std::string_view, std::string_view> merge_halves(const JsonField& merge) {
  if (merge.is_string()) {
    const std::string_view text = merge.string();
    const size_t space = text.find(' ');
    if (std::ranges::count(text, ' ') == 1) return {text.substr(0, space), text.substr(space + 1)};
  } else if (merge.size() == 2) {
    return {merge.at(0).string(), merge.at(1).string()};
  }
  merge.refuse("is not a pair of tokens");
}

bool is_word_piece(const JsonField& model) {
  // Old files name no type.
  return model["type"].is_null() ? !model["max_input_chars_per_word"].is_null()
                                 : model["type"].string() == "WordPiece";
}

TokenizerFile read_tokenizer(std::string_view json, std::string_view source) {
  refuse_other_formats(json, source);
  TokenizerFile file{};
  JsonField::parse(json, source, [&](const JsonField& top) { file = read_any(top, source); });
  return file;
}

MarkerNames read_marker_names(const Json& config, std::string_view source) {
  return {.bos = read_marker(config, "bos_token", source), .eos = read_marker(config, "eos_token", source)};
}

Json token_content(const Json& token) {
  return token.is_object() ? token.value("content", Json()) : token;
}

}  // namespace dew
