#include <fmt/format.h>

#include "io/documents/documents.h"
#include "support/catch.h"
#include "support/scratch.h"
#include "tokenizer/corpus_encoder.h"
#include "tokenizer/normalize/nfc.h"
#include "tokenizer/samples.h"

// What the files of SmolLM2, Llama 3 and Qwen hold beyond GPT-2's.
namespace dew::test {
namespace {

using Ids = std::vector<TokenId>;

/// 256 is "ab", 257 is "bc", 258 is "abc", which no text reaches by merges, and 259 is <s>.
Vocabulary plain_vocabulary() {
  const std::vector<TokenPair> pairs = {{'a', 'b'}, {'b', 'c'}, {'a', 257}};
  return Vocabulary::standard(Pattern::qwen2, pairs, std::vector<std::string>{"<s>"}, "test");
}

Vocabulary with_added(Vocabulary vocabulary, const std::string& name) {
  vocabulary.added.push_back(static_cast<TokenId>(vocabulary.tokens.size()));
  vocabulary.tokens.push_back(name);
  return vocabulary;
}

Tokenizer edited(const Vocabulary& vocabulary, const std::string& from, const std::string& to) {
  std::string file = write_hf_tokenizer(vocabulary);
  return Tokenizer::parse(file.replace(file.find(from), from.size(), to), "tok.json");
}

Tokenizer turned_on(const std::string& key) {
  return edited(plain_vocabulary(), key + "\": false", key + "\": true");
}

std::string nfc(const std::string& text) {
  std::string buffer;
  return std::string(to_nfc(text, buffer));
}

std::string marked_text(uint64_t seed, int fragments) {
  static const std::vector<std::string> kFragments = {"\u0301", "\u0323", "\u0338", "=",      "e",
                                                      "\u1100", "\u1161", "\u11a8", "\u2000", "\u212b",
                                                      "\u0958", "<t> x",  "\x80"};
  const Random random(seed);
  std::string text;
  for (int index = 0; index < fragments; ++index) {
    text += tricky_text(seed + index, index % 3) + kFragments[random.below(kFragments.size(), index)];
  }
  return text;
}

TEST_CASE("NFC composes and reorders and leaves stray bytes and newer characters") {
  CHECK(nfc("cafe\u0301 au lait \u212b") == "caf\u00e9 au lait \u00c5");
  CHECK(nfc("\u1e0b\u0323") == "\u1e0d\u0307");
  CHECK(nfc("\u1100\u1161\u11a8") == "\uac01");
  CHECK(nfc("\u0958") == "\u0915\u093c");
  for (const std::string kept : {"e\x80\u0301", "\u0301\xcc", "\U000105d2\u0307", "x\u1df6\u0323"}) {
    CHECK(nfc(kept) == kept);
  }
}

void check_every_block_size(const Tokenizer& tokenizer, bool allow_special) {
  const std::string text = marked_text(1, 4000);
  const Ids expected = tokenizer.encode(text, allow_special);
  const Scratch scratch;
  InputOptions input{.format = InputFormat::raw};
  input.paths.push_back(scratch.write("text", text).string());
  for (const int block_bytes : {1, 2, 3, 7, 61}) {
    DocumentReader documents(input);
    Ids ids;
    int parts = 0;
    encode_corpus(tokenizer, documents, {allow_special, block_bytes}, [&](const EncodedPart& part) {
      ids.insert(ids.end(), part.ids.begin(), part.ids.end());
      ++parts;
    });
    CHECK((ids == expected));
    CHECK(parts > 100);
  }
}

TEST_CASE("NFC and added tokens give the same ids for every block size") {
  Vocabulary vocabulary = with_added(tricky_tokenizer(GENERATE(from_range(kPatterns))).vocabulary(), "<t> x");
  vocabulary.normalizer = Normalizer::nfc();
  check_every_block_size(tokenizer_of(vocabulary), GENERATE(false, true));
}

TEST_CASE("prefix spaces and stripped spaces give the same ids for every block size") {
  const std::string key = GENERATE("add_prefix_space", "lstrip", "rstrip");
  std::string file = tricky_tokenizer(GENERATE(Pattern::gpt2, Pattern::llama3)).serialize();
  for (size_t at = 0; (at = file.find(key + "\": false", at)) != std::string::npos;) {
    file.replace(at + key.size() + 3, 5, "true");
  }
  check_every_block_size(Tokenizer::parse(file, "tok.json"), /*allow_special=*/true);
}

TEST_CASE("a token may strip the white space on either side") {
  const Tokenizer left = turned_on("lstrip");
  const Tokenizer right = turned_on("rstrip");
  const std::string text = "x \u3000<s>\u00a0\ny";
  CHECK(left.decode(left.encode(text, true), true) == "x<s>\u00a0\ny");
  CHECK(right.decode(right.encode(text, true), true) == "x \u3000<s>y");
  CHECK(left.decode(left.encode(text)) == text);
  CHECK(left.encode(" \x85<s>", true) == Ids{' ', 0x85, 259});
  for (const Tokenizer& each : {left, right}) {
    CHECK(tokenizer_of(each.vocabulary()).fingerprint() == each.fingerprint());
  }
  CHECK(left.fingerprint() != right.fingerprint());
  CHECK_FALSE(left.extends(right));
}

TEST_CASE("a prefix space goes before each piece that lacks one") {
  CHECK(turned_on("add_prefix_space").encode("x y!<s>z", true) ==
        Ids{' ', 'x', ' ', 'y', ' ', '!', 259, ' ', 'z'});
}

TEST_CASE("an empty entry is an unused id") {
  const Tokenizer tokenizer = edited(plain_vocabulary(), to_byte_level("\x04"), "");
  CHECK(tokenizer.decode(Ids{'a', 4, 'b'}) == "ab");
}

TEST_CASE("an added token is always found and always decoded") {
  const Tokenizer tokenizer = tokenizer_of(with_added(plain_vocabulary(), "<t>"));
  CHECK(tokenizer.encode("<t><s>") == Ids{260, '<', 's', '>'});
  CHECK(tokenizer.encode("<t><s>", true) == Ids{260, 259});
  CHECK(tokenizer.decode(Ids{260, 259}) == "<t>");
}

TEST_CASE("ignore_merges takes a piece that is a token whole") {
  Vocabulary vocabulary = plain_vocabulary();
  CHECK(tokenizer_of(vocabulary).encode("abc") == Ids{256, 'c'});
  vocabulary.ignore_merges = true;
  CHECK(tokenizer_of(vocabulary).encode("abc abc") == Ids{258, ' ', 256, 'c'});
}

TEST_CASE("a rare byte with no token is left out") {
  const Tokenizer tokenizer = edited(plain_vocabulary(), to_byte_level("\x04"), "unused");
  CHECK(tokenizer.encode("\x04") == Ids{});
  CHECK(tokenizer.encode("!\x04!") == Ids{'!', '!'});
}

TEST_CASE("a post-processor names BOS and EOS") {
  const Vocabulary vocabulary =
      Vocabulary::standard(Pattern::llama3, {}, std::vector<std::string>{"<bos>", "<go>"}, "test");
  const auto with_template = [&](const std::string& first, const std::string& second) {
    return edited(vocabulary, R"("post_processor": null)",
                  fmt::format(R"("post_processor": {{"type": "TemplateProcessing", "single": [{}, {}], )"
                              R"("special_tokens": {{"go": {{"ids": [257]}}}}}})",
                              first, second));
  };
  const std::string marker = R"({"SpecialToken": {"id": "go"}})";
  const std::string text = R"({"Sequence": {"id": "A"}})";
  CHECK(with_template(marker, text).bos() == 257);
  CHECK(with_template(text, marker).bos() == 256);
  CHECK(with_template(text, marker).eos() == 257);
  CHECK(with_template(marker + ", " + marker, text).bos() == 256);
  CHECK_THROWS_WITH(with_template(text, text), contains("post_processor.single"));
  const Tokenizer roberta = edited(
      vocabulary, R"("post_processor": null)",
      R"("post_processor": {"type": "RobertaProcessing", "cls": ["<go>", 257], "sep": ["<bos>", 256]})");
  CHECK(roberta.bos() == 257);
  CHECK(roberta.eos() == 256);
}

TEST_CASE("near misses of the known styles are refused by key") {
  Vocabulary vocabulary = plain_vocabulary();
  vocabulary.pattern = Pattern::smollm2;
  vocabulary.normalizer = Normalizer::nfc();
  for (const std::string key : {"single_word", "ignore_merges"}) {
    CHECK_THROWS_WITH(edited(vocabulary, key + "\": false", key + "\": true"), contains(key));
  }
  CHECK_THROWS_WITH(edited(vocabulary, "Digits", "Metaspace"), contains("type is \"Metaspace\""));
}

TEST_CASE("each feature that changes ids changes the fingerprint") {
  const Tokenizer base = tokenizer_of(plain_vocabulary());
  std::vector<Vocabulary> others(3, plain_vocabulary());
  others[0].normalizer = Normalizer::nfc();
  others[1].ignore_merges = true;
  std::swap(others[2].added, others[2].specials);
  for (const Vocabulary& other : others) {
    CHECK(tokenizer_of(other).fingerprint() != base.fingerprint());
    CHECK_FALSE(tokenizer_of(other).extends(base));
  }
}

}  // namespace
}  // namespace dew::test
