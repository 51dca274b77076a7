#include "base/error.h"
#include "base/random.h"
#include "io/documents/documents.h"
#include "support/catch.h"
#include "support/scratch.h"
#include "support/thread_scope.h"
#include "tokenizer/bpe/merger.h"
#include "tokenizer/bpe/scored_merges.h"
#include "tokenizer/corpus_encoder.h"
#include "tokenizer/detokenizer.h"
#include "tokenizer/formats/tokenizer_converter.h"
#include "tokenizer/sentencepiece_samples.h"

// sentencepiece_check.py compares these forms with Hugging Face, on a published vocabulary.
namespace dew::test {
namespace {

std::string tokens_of(const SentencePieceFile& file, std::string_view text) {
  const Tokenizer tokenizer = file.tokenizer();
  return spelled(tokenizer, tokenizer.encode(text, /*allow_special=*/true));
}

/// Few merges, so that text has many cuts, and of any two tokens, so that some span spaces and newlines.
SentencePieceFile random_file(uint64_t seed, int bytes = kByteTokens) {
  const std::vector<std::string> characters = {"_", "a", "b", "c", "\n", ">", "\u00e9", "\u65e5"};
  std::vector<std::string> tokens = characters;
  SentencePieceFile::Merges merges;
  const Random random(seed);
  for (uint64_t draw = 0; draw < 50; draw += 2) {
    merges.emplace_back(tokens[random.below(tokens.size(), draw)],
                        tokens[random.below(tokens.size(), draw + 1)]);
    tokens.push_back(merges.back().first + merges.back().second);
  }
  return {characters, merges, bytes};
}

std::string random_text(uint64_t seed, int fragments, bool with_names) {
  static const std::vector<std::string> kFragments = {
      " ",      " ",    "a",      "b",      "c",   "\n",  ">",   "\u00e9", "\u65e5", "z",
      "\u672c", "\xff", "\u3000", "\u2581", "<s>", "<r>", "<l>", "<n>",    "c c",    "\n\n"};
  const Random random = Random(seed).fork("text");
  std::string text;
  for (int at = 0; at < fragments; ++at)
    text += kFragments[random.below(with_names ? kFragments.size() : 13, at)];
  return text;
}

TEST_CASE("each SentencePiece form puts its prefix space where Hugging Face does") {
  SentencePieceFile file = SentencePieceFile::words();
  CHECK(tokens_of(file, "the end<s>the") == "_the|_end|<s>|the");
  CHECK(tokens_of(file, " the\u2581end") == "_the|_end");
  CHECK(tokens_of(file, "<s>the") == "<s>|the");
  CHECK(tokens_of(file, "").empty());
  CHECK(tokens_of(file.metaspace("always"), "the<s>the<s> the") == "_the|<s>|_the|<s>|_the");
  CHECK(tokens_of(file.metaspace("never"), "the   end") == "the|__|_end");
  CHECK(tokens_of(file.metaspace("never", /*split=*/true), "the   end") == "the|_|_|_end");
  CHECK(tokens_of(file.legacy(), " the<s>the<s> the") == "_|_the|<s>|_the|<s>|_|_the");

  file.add("<r>", {{"rstrip", true}}).add("<n>", {{"normalized", true}});
  CHECK(tokens_of(file, "<r>\n the <n>end") == "<r>|_the|<n>|end");
  CHECK(file.tokenizer().decode(file.tokenizer().encode("the <n>end")) == "the <n>end");
}

TEST_CASE("a character with no token falls back to bytes, or else to the unknown token") {
  SentencePieceFile file = SentencePieceFile::words();
  CHECK(tokens_of(file, "\u00e9\u00e8x") == "_|\u00e9|<0xC3>|<0xA8>|<0x78>");
  file.json["model"]["byte_fallback"] = false;
  const std::string fused = file.tokenizer().fingerprint();
  CHECK(tokens_of(file, "t\u00e8xh") == "_|t|<unk>|h");
  file.json["model"]["fuse_unk"] = false;
  CHECK(tokens_of(file, "t\u00e8xh") == "_|t|<unk>|<unk>|h");
  CHECK(file.tokenizer().fingerprint() != fused);
  file.json["model"]["unk_token"] = nullptr;
  CHECK(tokens_of(file, "t\u00e8xh") == "_|th");
}

TEST_CASE("text that is cut into pieces gets the ids of merging it whole") {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SentencePieceFile file = random_file(seed, seed % 4 < 2 ? kByteTokens : 0x7B).metaspace("never");
    if (seed % 4 == 3) file.json["model"]["unk_token"] = nullptr;
    const Tokenizer tokenizer = file.tokenizer();
    const std::string text = random_text(seed, 6000, /*with_names=*/false);
    std::vector<TokenId> whole;
    tokenizer.merger().merge(text, whole);
    REQUIRE((tokenizer.encode(text) == whole));
    if (seed % 4 < 2) REQUIRE((tokenizer.decode(tokenizer.encode(" " + text)) == text));
  }
}

TEST_CASE("a SentencePiece corpus gets the same ids for every block size and thread count") {
  const Scratch scratch;
  for (uint64_t seed = 0; seed < 24; ++seed) {
    SentencePieceFile file = random_file(seed).add("\n\n");
    seed % 3 == 0 ? file.legacy() : file.metaspace(seed % 3 == 1 ? "first" : "always", seed >= 12);
    if (seed % 2 == 1) file.add("<r>", {{"rstrip", true}}).add("<l>", {{"lstrip", true}});
    if (seed % 4 >= 2) file.add("<n>", {{"normalized", true}}).add("c c", {{"normalized", true}});
    const Tokenizer tokenizer = file.tokenizer();
    InputOptions input{.format = InputFormat::raw};
    std::vector<TokenId> wanted;
    for (const std::string& text : {random_text(seed, 1500, /*with_names=*/true), std::string("abc")}) {
      input.paths.push_back(scratch.write(std::to_string(text.size()), text).string());
      std::ranges::copy(tokenizer.encode(text, /*allow_special=*/true), std::back_inserter(wanted));
    }
    for (const int block_bytes : {1, 5, 60}) {
      const ThreadScope threads(1 + block_bytes % 3);
      DocumentReader documents(input);
      std::vector<TokenId> ids;
      int parts = 0;
      encode_corpus(tokenizer, documents, {true, block_bytes}, [&](const EncodedPart& part) {
        ids.insert(ids.end(), part.ids.begin(), part.ids.end());
        ++parts;
      });
      INFO("seed " << seed << ", blocks of " << block_bytes);
      REQUIRE((ids == wanted));
      REQUIRE(parts > 20);
    }
  }
}

TEST_CASE("decoding strips the prefix space of a text but not of a continuation") {
  SentencePieceFile file = SentencePieceFile::words();
  const Tokenizer tokenizer = file.tokenizer();
  const std::vector<TokenId> ids = tokenizer.encode("<s>   the", /*allow_special=*/true);
  REQUIRE(spelled(tokenizer, ids) == "<s>|__|_the");
  CHECK(tokenizer.decode(ids) == "  the");
  CHECK(tokenizer.decode(ids, /*keep_special=*/true) == "<s>   the");
  Detokenizer continuation(tokenizer);
  continuation.continue_text();
  CHECK(continuation.add(ids[2]) == " the");

  CHECK(tokenizer.text_bytes(kNoToken, ids[0]) == 0);
  CHECK(tokenizer.text_bytes(ids[0], ids[2]) == 3);
  CHECK(tokenizer.text_bytes(ids[1], ids[2]) == 4);

  file.json["decoder"] = file.json["pre_tokenizer"];
  CHECK(file.tokenizer().decode(ids) == " the");
}

TEST_CASE("a SentencePiece tokenizer survives storing, and takes more special tokens") {
  SentencePieceFile file = SentencePieceFile::words().add("__").add("<r>", {{"rstrip", true}});
  const Tokenizer first = file.tokenizer();
  const Tokenizer legacy = file.legacy().tokenizer();
  CHECK(first.fingerprint() != legacy.fingerprint());
  CHECK_FALSE(first.extends(legacy));
  for (const Tokenizer& base : {first, legacy}) {
    CHECK(Tokenizer::parse(base.serialize(), "stored").fingerprint() == base.fingerprint());
    const Tokenizer extended = with_specials(base, std::vector<std::string>{"<|x|>"}, "tok.json");
    const std::string text = " the<r> end\u2581\u2581\u00e8";
    CHECK(extended.extends(base));
    CHECK(extended.encode(text) == base.encode(text));
    CHECK(extended.decode(base.encode(text)) == base.decode(base.encode(text)));
    CHECK(extended.encode("<|x|>", true) == std::vector{static_cast<TokenId>(base.vocab_size())});
  }
  CHECK_THROWS_WITH(convert(first, ConvertFormat::tiktoken, "tok.json"), contains("start from characters"));
}

TEST_CASE("scores stand for merges only where no unlisted pair makes a token") {
  CHECK(first_token_that_scores_change(SentencePieceFile::words().tokenizer().vocabulary()) == kNoToken);
  // By scores, "a" and "bc" would merge as well.
  const Tokenizer other =
      SentencePieceFile({"_", "a", "b", "c"}, {{"b", "c"}, {"a", "b"}, {"ab", "c"}}).tokenizer();
  CHECK(other.token_bytes(first_token_that_scores_change(other.vocabulary())) == "abc");
}

TEST_CASE("a folder's class and model type decide its SentencePiece pipeline") {
  const Scratch scratch;
  SentencePieceFile file = SentencePieceFile::words().legacy();
  const int64_t rows = file.tokenizer().vocab_size();
  file.add("<image>", {{"special", true}}).json["model"]["vocab"].erase("<image>");  // as Gemma 3's
  scratch.write("tokenizer.json", to_line(file.json));
  const auto tokens = [&](const std::string& type, const std::string& settings) {
    scratch.write("config.json", to_line({{"model_type", type}, {"vocab_size", rows}}));
    scratch.write("tokenizer_config.json", settings);
    const Tokenizer tokenizer = Tokenizer::load(scratch / "tokenizer.json");
    CHECK(tokenizer.vocab_size() == rows);
    return spelled(tokenizer, tokenizer.encode("the<s>the<s> end", /*allow_special=*/true));
  };
  CHECK(tokens("llama", R"({"tokenizer_class": "LlamaTokenizer"})") == "_the|<s>|the|<s>|_end");
  CHECK(tokens("llama", R"({"tokenizer_class": "LlamaTokenizer", "legacy": true})") ==
        "_the|<s>|_the|<s>|_end");
  CHECK(tokens("mistral", R"({"tokenizer_class": "LlamaTokenizer"})") == "_the|<s>|_the|<s>|_|_end");
  CHECK(tokens("gemma2", "{}") == "the|<s>|the|<s>|_end");
}

TEST_CASE("a SentencePiece feature that is not matched exactly is refused by its key") {
  const std::vector<std::array<std::string, 3>> edits = {
      {"/normalizer", R"({"type": "Precompiled"})", "normalizer is"},
      {"/normalizer", R"({"type": "Replace", "pattern": {"Regex": " +"}, "content": " "})",
       "normalizer.pattern"},
      {"/pre_tokenizer/prepend_scheme", R"("last")", "pre_tokenizer.prepend_scheme"},
      {"/pre_tokenizer/replacement", R"("\u2582")", "for a space"},
      {"/decoder/decoders/3/stop", "1", "decoder.decoders[3]"},
      {"/model/ignore_merges", "true", "model.ignore_merges"},
      {"/model/unk_token", R"("<?>")", "model.unk_token"},
      {"/model/merges/0/0", R"("<0x41>")", "spells no text"}};
  for (const auto& [key, value, message] : edits) {
    SentencePieceFile file = SentencePieceFile::words();
    file.json[Json::json_pointer(key)] = parse_json(value, key);
    CHECK_THROWS_WITH(file.tokenizer(), contains(message));
  }
}

}  // namespace
}  // namespace dew::test
