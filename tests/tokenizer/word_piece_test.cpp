#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/random.h"
#include "io/documents/documents.h"
#include "support/catch.h"
#include "support/scratch.h"
#include "support/thread_scope.h"
#include "tokenizer/corpus_encoder.h"
#include "tokenizer/formats/post_processor.h"
#include "tokenizer/formats/tokenizer_converter.h"

// wordpiece_check.py compares published vocabularies, and the code points, with Hugging Face.
namespace dew::test {
namespace {

const std::vector<std::string>& bert_tokens() {
  static const std::vector<std::string> kTokens = {
      "[PAD]", "[UNK]", "[CLS]", "[SEP]",    "[MASK]", "un",     "una",       "##aff",  "##ffable", "##able",
      "a",     "##a",   "b",     "##b",      "B",      "cafe",   "caf\u00e9", ".",      ",",        "[",
      "]",     "=",     "i",     "##\u0307", "\u4e2d", "\u6587", "##\u6587",  "\u03c3", "##\u03c3", "##"};
  return kTokens;
}

Json bert_added_token(const std::string& name, int64_t id, bool special) {
  return {{"id", id}, {"content", name}, {"special", special}, {"normalized", !special}};
}

/// The fields of `normalizer` replace BertNormalizer's.
Json bert_file(const Json& normalizer = Json::object()) {
  Json file = Json::parse(R"({"added_tokens": [], "normalizer": {"type": "BertNormalizer"},
      "pre_tokenizer": {"type": "BertPreTokenizer"}, "decoder": {"type": "WordPiece", "prefix": "##"},
      "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
      "model": {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9}})");
  file["normalizer"].update(normalizer);
  for (int id = 0; id < std::ssize(bert_tokens()); ++id) {
    file["model"]["vocab"][bert_tokens()[id]] = id;
    if (id < 5) file["added_tokens"].push_back(bert_added_token(bert_tokens()[id], id, true));
  }
  return file;
}

Tokenizer bert_of(const Json& file) {
  return Tokenizer::parse(file.dump(), "tok.json");
}

std::string word_pieces(const Tokenizer& tokenizer, std::string_view text, bool allow_special = true) {
  std::vector<std::string> names;
  for (const TokenId id : tokenizer.encode(text, allow_special))
    names.push_back(tokenizer.vocabulary().name_of(id));
  return fmt::format("{}", fmt::join(names, " "));
}

Json normalizer_steps(const std::vector<std::string>& types) {
  Json steps = Json::array();
  for (const std::string& type : types) steps.push_back({{"type", type}});
  return {{"type", "Sequence"}, {"normalizers", steps}};
}

TEST_CASE("WordPiece takes the longest tokens, and gives up on a word as a whole") {
  const Tokenizer bert = bert_of(bert_file());
  CHECK(word_pieces(bert, " unaffable,\tab.") == "una ##ffable , a ##b .");
  CHECK(word_pieces(bert, "abz b") == "[UNK] b");
  CHECK(bert.encode("aaaaaaaaa").size() == 9);
  CHECK(word_pieces(bert, "aaaaaaaaaa") == "[UNK]");
  CHECK(bert.encode("\u03c3\u03c3\u03c3\u03c3\u03c3").size() == 5);  // the limit is of characters
  CHECK(word_pieces(bert, "a[MASK]b") == "a [MASK] b");
  CHECK(word_pieces(bert, "a[MASK]b", /*allow_special=*/false) == "a [ [UNK] ] b");
  CHECK(bert.encode(" \n\u200d").empty());
}

TEST_CASE("each part of BERT's normalizer has its switch") {
  const auto with = [](const Json& normalizer, std::string_view text) {
    return word_pieces(bert_of(bert_file(normalizer)), text);
  };
  const std::string text =
      "Caf\u00c9 B a\u00ad\x01\xff"
      "b \u4e2d\u6587";
  CHECK(with(Json::object(), text) == "cafe b a ##b \u4e2d \u6587");
  CHECK(with({{"strip_accents", false}}, "Caf\u00c9 \u0130") == "caf\u00e9 i ##\u0307");
  CHECK(with({{"lowercase", false}}, "caf\u00e9 B") == "caf\u00e9 B");
  CHECK(with({{"lowercase", false}, {"strip_accents", true}}, "caf\u00e9 B") == "cafe B");
  CHECK(with({{"clean_text", false}, {"handle_chinese_chars", false}}, text) ==
        "cafe b [UNK] \u4e2d ##\u6587");
  CHECK(with(Json::object(), "\u03a3\u03a3") == "\u03c3 ##\u03c3");  // no final sigma
  CHECK(with(normalizer_steps({"NFD", "Lowercase", "StripAccents"}), "CAF\u00c9") == "cafe");
  CHECK(with(normalizer_steps({"Lowercase", "NFKC"}), "CAF\uff45\u0301") == "caf\u00e9");
}

TEST_CASE("WordPiece decodes as Hugging Face does") {
  Json file = bert_file();
  const Tokenizer bert = bert_of(file);
  const std::vector<TokenId> ids = bert.encode("[CLS]Unaffable , a=b .[SEP]", /*allow_special=*/true);
  CHECK(bert.decode(ids) == "unaffable, a = b.");
  CHECK(bert.decode(ids, /*keep_special=*/true) == "[CLS] unaffable, a = b. [SEP]");
  CHECK(bert.decode(std::vector<TokenId>{29, 11, 29, 10}) == "##a a");
  CHECK(bert.text_bytes(ids[0], ids[1]) == 3);
  file["decoder"]["cleanup"] = false;
  CHECK(bert_of(file).decode(ids) == "unaffable , a = b .");
}

TEST_CASE("WordPiece gives the same ids in blocks as whole") {
  const std::vector<std::string> fragments = {
      " ",      " ",      "\n",   "\v",   "a",      "B",      "una",    ".",      ",",   "=",
      "\u0338", "\u0301", "\x01", "\xc3", "\u4e2d", "\uff0c", "\u3000", "[MASK]", "a.B", "b a"};
  const ThreadScope threads(2);
  const Scratch scratch;
  const std::vector<Json> normalizers = {Json::object(),
                                         {{"clean_text", false}},
                                         normalizer_steps({"NFC"}),
                                         normalizer_steps({"BertNormalizer", "NFKC"}),
                                         normalizer_steps({})};
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Json file = bert_file(normalizers[seed % normalizers.size()]);
    if (seed % 2 == 1)
      file["added_tokens"].push_back(bert_added_token(seed % 4 == 1 ? "a.B" : "b a", 30, false));
    file["added_tokens"][4]["rstrip"] = file["added_tokens"][4]["lstrip"] = seed % 3 == 0;
    const Tokenizer bert = bert_of(file);
    std::string text;
    for (int at = 0; at < 6000; ++at) text += fragments[Random(seed).below(fragments.size(), at)];
    DocumentReader documents({.paths = {scratch.write("text", text)}, .format = InputFormat::raw});
    std::vector<TokenId> ids;
    int parts = 0;
    encode_corpus(bert, documents, {.allow_special = true, .block_bytes = 1}, [&](const EncodedPart& part) {
      ids.insert(ids.end(), part.ids.begin(), part.ids.end());
      ++parts;
    });
    INFO("seed " << seed);
    REQUIRE((ids == bert.encode(text, /*allow_special=*/true)));
    REQUIRE(parts > 100);
  }
}

TEST_CASE("a WordPiece fingerprint covers what decides the ids, and nothing else") {
  const std::string usual = bert_of(bert_file()).fingerprint();
  const auto with = [](const char* patch) {
    Json file = bert_file();
    file.merge_patch(Json::parse(patch));
    return bert_of(file).fingerprint();
  };
  for (const char* patch :
       {R"({"normalizer": {"lowercase": false}})", R"({"normalizer": {"strip_accents": false}})",
        R"({"normalizer": {"clean_text": false}})", R"({"normalizer": {"handle_chinese_chars": false}})",
        R"({"model": {"unk_token": "[PAD]"}})", R"({"model": {"continuing_subword_prefix": "#"}})",
        R"({"model": {"max_input_chars_per_word": 8}})", R"({"model": {"vocab": {"a": 12, "b": 10}}})"}) {
    CHECK(with(patch) != usual);
  }
  CHECK(
      with(R"({"normalizer": {"strip_accents": true}, "truncation": {"max_length": 2}, "decoder": null})") ==
      usual);

  const Tokenizer extended = with_specials(bert_of(bert_file()), std::vector<std::string>{"<q>"}, "tok.json");
  CHECK(extended.extends(bert_of(bert_file())));
  CHECK(word_pieces(extended, "a<q>") == "a <q>");
  CHECK(extended.eos() == 3);
}

TEST_CASE("a vocab.txt is read with the settings beside it") {
  const Scratch scratch;
  const Path file = scratch.write("vocab.txt", fmt::format("{}\n", fmt::join(bert_tokens(), "\n")));
  scratch.write("tokenizer_config.json", R"({"do_lower_case": true, "bos_token": null})");
  const Tokenizer bert = Tokenizer::load(file);
  CHECK(word_pieces(bert, "B caf\u00e9[SEP]") == "b cafe [SEP]");
  CHECK(std::vector{bert.bos(), bert.eos(), bert.mask()} == std::vector<std::optional<TokenId>>{2, 3, 4});
  CHECK(post_processor_tokens(bert).before == std::vector{2});
  CHECK(post_processor_tokens(bert).after == std::vector{3});
  const Json stored = Json::parse(bert.serialize());
  CHECK(stored["post_processor"]["pair"][3]["Sequence"]["type_id"] == 1);
  CHECK(bert_of(stored).fingerprint() == bert.fingerprint());

  scratch.write("vocab.txt", fmt::format("\xEF\xBB\xBF{}\r\n\r\n", fmt::join(bert_tokens(), "\r\n")));
  CHECK(Tokenizer::load(file).fingerprint() == bert.fingerprint());

  // The class overrules a tokenizer.json too.
  scratch.write("tokenizer_config.json",
                R"({"do_lower_case": false, "tokenizer_class": "DistilBertTokenizer"})");
  CHECK(word_pieces(Tokenizer::load(file), "B") == "B");
  CHECK(word_pieces(Tokenizer::load(scratch.write("tokenizer.json", bert.serialize())), "B") == "B");

  scratch.write("vocab.txt", "[UNK]\n[CLS]\n[SEP]\na\n\na\nb\n");
  CHECK(Tokenizer::load(file).encode("a b") == std::vector{5, 6});
  scratch.write("vocab.txt", "[UNK]\n[CLS]\n[SEP]\n\n");
  scratch.write("added_tokens.json", R"({"new": 4})");
  CHECK(Tokenizer::load(file).encode("new") == std::vector{4});
  scratch.write("vocab.txt", "[UNK]\ncaf\xe9\n");
  CHECK_THROWS_WITH(Tokenizer::load(file), contains("line 2 is not UTF-8"));
  scratch.write("vocab.txt", "[UNK]\n");
  CHECK_THROWS_WITH(Tokenizer::load(file), contains("has no token \"[CLS]\""));
  scratch.write("tokenizer_config.json", R"({"tokenizer_class": "BertJapaneseTokenizer"})");
  CHECK_THROWS_WITH(Tokenizer::load(file), contains("BertJapaneseTokenizer"));
}

TEST_CASE("a WordPiece file that dew would not match is refused by its key") {
  const std::vector<std::pair<const char*, const char*>> patches = {
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", "only with BertPreTokenizer"},
      {R"({"normalizer": {"type": "Strip"}})", "normalizer is"},
      {R"({"decoder": {"type": "ByteLevel"}})", "decoder.type"},
      {R"({"model": {"unk_token": "<unk>"}})", "model.unk_token"},
      {R"({"model": {"vocab": {"z": 29}}})", "shares id 29"},
      {R"({"added_tokens": [{"id": 30, "content": "\u0301\u0301", "normalized": true}]})",
       "normalizer removes"},
      {R"({"added_tokens": [{"id": 12, "content": "b", "normalized": true},
                            {"id": 14, "content": "B", "normalized": true}]})",
       "the same as \"b\""}};
  for (const auto& [patch, message] : patches) {
    Json file = bert_file();
    file.merge_patch(Json::parse(patch));
    CHECK_THROWS_WITH(bert_of(file), contains(message));
  }
  CHECK_THROWS_WITH(convert(bert_of(bert_file()), ConvertFormat::tiktoken, "tok.json"),
                    contains("is WordPiece"));
}

}  // namespace
}  // namespace dew::test
