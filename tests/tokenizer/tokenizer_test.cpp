#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.h"
#include "base/parallel.h"
#include "io/documents/documents.h"
#include "io/json/json.h"
#include "support/catch.h"
#include "support/paths.h"
#include "support/scratch.h"
#include "tokenizer/corpus_encoder.h"
#include "tokenizer/encoder.h"
#include "tokenizer/samples.h"

namespace dew::test {
namespace {

using Ids = std::vector<TokenId>;

Vocabulary small_vocabulary(const std::vector<std::string>& specials = {"<bos>", "<eos>"},
                            Pattern pattern = Pattern::gpt2) {
  return Vocabulary::standard(pattern, std::vector<TokenPair>{{'a', 'b'}, {256, 'c'}}, specials, "test");
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  const size_t at = text.find(from);
  REQUIRE(at != std::string::npos);
  return text.replace(at, from.size(), to);
}

TEST_CASE("PyTensorForge's tokenizer gives its ids and fingerprint in both formats") {
  const Tokenizer original = Tokenizer::load(source_path("tests/data/bytebpe/tokenizer.json"));
  const Tokenizer converted = Tokenizer::parse(original.serialize(), "converted", original.marker_names());
  std::istringstream lines(read_file(source_path("tests/data/bytebpe/encode.jsonl")));
  int cases = 0;
  for (std::string line; std::getline(lines, line); ++cases) {
    const Json expected = parse_json(line, "encode.jsonl");
    const auto text = expected["text"].get<std::string>();
    for (const Tokenizer& tokenizer : {original, converted}) {
      CHECK(tokenizer.encode(text) == expected["ids"].get<Ids>());
      CHECK(tokenizer.encode(text, true) == expected["ids_allow_special"].get<Ids>());
    }
  }
  CHECK(cases == 30);
  CHECK(converted.fingerprint() == "b8240392f6bbf1de");
  CHECK(converted.eos() == 494);
}

TEST_CASE("arbitrary bytes round trip whatever the cache holds") {
  const Tokenizer tokenizer = tricky_tokenizer(GENERATE(from_range(kPatterns)));
  Encoder forgetful(tokenizer, 20'000);
  for (int seed = 0; seed < 200; ++seed) {
    const std::string text = arbitrary_bytes(seed, seed * 3);
    const bool allow_special = seed % 2 == 0;
    Ids ids;
    forgetful.encode(text, allow_special, ids);
    REQUIRE(ids == tokenizer.encode(text, allow_special));
    REQUIRE(tokenizer.decode(ids, allow_special) == text);
  }
}

TEST_CASE("a million of one character round trip") {
  const Tokenizer tokenizer = tricky_tokenizer(GENERATE(Pattern::gpt2, Pattern::llama3));
  for (const char byte : {'^', 'a', ' ', '\n'}) {
    const std::string text(1'000'000, byte);
    const Ids ids = tokenizer.encode(text);
    CHECK(ids.size() < 100'000);
    CHECK((tokenizer.decode(ids) == text));
  }
}

TEST_CASE("special names are text unless allowed and then the longest wins") {
  const Tokenizer tokenizer = tokenizer_of(small_vocabulary({"<a>", "<a>x", "<a>xyz"}));
  CHECK(tokenizer.encode("<a>") == Ids{'<', 'a', '>'});
  CHECK(tokenizer.encode("<a>xy<a>xyz<a>z<a", true) == Ids{259, 'y', 260, 258, 'z', '<', 'a'});
  CHECK(tokenizer.decode(Ids{258, 257}) == "abc");
  CHECK(tokenizer.decode(Ids{258, 257}, true) == "<a>abc");
  CHECK_THROWS_AS(tokenizer.decode(Ids{261}), DataError);
  CHECK_THROWS_AS(tokenizer.decode(Ids{-1}), DataError);
}

TEST_CASE("a corpus gets the same ids for every block size and thread count") {
  const Tokenizer tokenizer = tricky_tokenizer(GENERATE(from_range(kPatterns)));
  const bool allow_special = GENERATE(false, true);
  std::string markers;
  for (int count = 0; count < 40; ++count) markers += count < 20 ? "<eos>\n" : "<|a|>";
  const std::vector<std::string> texts = {tricky_text(1, 1500),        "",      "a", arbitrary_bytes(2, 1500),
                                          std::string(700, ' ') + "x", markers, ""};
  const Scratch scratch;
  InputOptions input{.format = InputFormat::raw};
  std::vector<Ids> expected;
  for (const std::string& text : texts) {
    input.paths.push_back(scratch.write(std::to_string(expected.size()), text).string());
    expected.push_back(tokenizer.encode(text, allow_special));
  }

  const int threads = thread_count();
  for (const int block_bytes : {1, 2, 3, 4, 5, 7, 11, 16, 61, 1000, 100'000}) {
    set_thread_count(1 + block_bytes % 3);
    DocumentReader documents(input);
    std::vector<Ids> ids;
    std::vector<std::string> seen;
    bool starts_document = true;
    encode_corpus(tokenizer, documents, {allow_special, block_bytes}, [&](const EncodedPart& part) {
      if (std::exchange(starts_document, part.ends_document)) {
        ids.emplace_back();
        seen.emplace_back();
      }
      ids.back().insert(ids.back().end(), part.ids.begin(), part.ids.end());
      seen.back() += part.text;
    });
    CHECK(starts_document);
    CHECK(ids == expected);
    CHECK(seen == texts);
  }
  set_thread_count(threads);
}

TEST_CASE("merges may be strings or pairs and an entry may be unreachable by them") {
  const std::string file = write_hf_tokenizer(small_vocabulary());
  const Tokenizer pairs = Tokenizer::parse(replaced(file, R"("a b")", R"(["a", "b"])"), "pairs");
  CHECK(pairs.encode("abc ab") == Ids{257, ' ', 256});
  CHECK(pairs.fingerprint() == Tokenizer::parse(file, "strings").fingerprint());

  const Tokenizer unreached = Tokenizer::parse(replaced(file, ",\n      \"ab c\"", ""), "unreached");
  CHECK(unreached.encode("abc") == Ids{256, 'c'});
  CHECK(unreached.decode(Ids{257}) == "abc");
}

TEST_CASE("the fingerprint and compatibility follow what decides the ids") {
  const Tokenizer base = tokenizer_of(small_vocabulary());
  const Tokenizer longer = tokenizer_of(small_vocabulary({"<bos>", "<eos>", "<|end|>"}));
  CHECK(base.extends(base));
  CHECK(longer.extends(base));
  CHECK(longer.fingerprint() != base.fingerprint());
  CHECK_FALSE(base.extends(longer));

  const std::string swapped =
      replaced(replaced(base.serialize(), R"("x": 120)", R"("x": 121)"), R"("y": 121)", R"("y": 120)");
  for (const Tokenizer& other :
       {Tokenizer::parse(swapped, "swapped"), tokenizer_of(small_vocabulary({"<eos>", "<bos>"})),
        tokenizer_of(small_vocabulary({"<bos>", "<eos>"}, Pattern::ptf))}) {
    CHECK(other.fingerprint() != base.fingerprint());
    CHECK_FALSE(other.extends(base));
  }
}

TEST_CASE("BOS and EOS come from the caller then the config then the usual names") {
  const Scratch scratch;
  const Path file =
      scratch.write("tokenizer.json", write_hf_tokenizer(small_vocabulary({"<bos>", "<eos>", "<x>"})));
  CHECK(Tokenizer::load(file).bos() == 258);
  CHECK(Tokenizer::load(file).eos() == 259);
  scratch.write(
      "tokenizer_config.json",
      R"({"model_max_length": 1000000000000000019884624838656, "bos_token": null, "eos_token": {"content": "<x>"}})");
  CHECK_FALSE(Tokenizer::load(file).bos());
  CHECK(Tokenizer::load(file).eos() == 260);
  CHECK(Tokenizer::load(file, {.eos = "<bos>"}).eos() == 258);
  scratch.write("tokenizer_config.json", R"({"eos_token": "<y>"})");
  CHECK(Tokenizer::load(file).eos() == 261);  // transformers appends it
  scratch.write("config.json", R"({"model_type": "llama", "vocab_size": 261})");
  CHECK_THROWS_WITH(Tokenizer::load(file), contains("tokenizer_config.json: eos_token"));
  CHECK_THROWS_AS(Tokenizer::load(file, {.eos = "<y>"}), UsageError);
}

TEST_CASE("a feature that is not matched exactly or a broken entry is refused by its key") {
  const std::string file = write_hf_tokenizer(small_vocabulary({"<eos>"}, Pattern::llama3));
  const std::vector<std::array<std::string, 3>> edits = {
      {R"("normalizer": null)", R"("normalizer": {"type": "NFKC"})", "normalizer is {\"type\":\"NFKC\"}"},
      {R"("post_processor": null)", R"("post_processor": {"type": "TemplateProcessing"})", "post_processor"},
      {R"("byte_fallback": false)", R"("byte_fallback": true)", "model.byte_fallback"},
      {R"("dropout": null)", R"("dropout": 0.1)", "model.dropout"},
      {R"("BPE")", R"("WordLevel")", "model.type is \"WordLevel\""},
      {"{1,3}", R"(\\X)", "pre_tokenizer.pretokenizers[0].pattern"},
      {R"("id": 258)", R"("id": 7)", "added_tokens[0].id"},
      {R"("x": 120)", R"("x": 121)", "shares id 121"},
      {R"("x": 120)", R"("x": 4000000000)", "model.vocab.x"},
      {R"("x": 120)", R"("xx": 120)", "byte 0x78"},
      {R"("ab c")", R"("ab d")", "model.merges[1] needs \"abd\""},
      {R"("ab c")", R"("abc")", "model.merges[1] is not a pair"}};
  for (const auto& [from, to, message] : edits) {
    CHECK_THROWS_WITH(Tokenizer::parse(replaced(file, from, to), "tok.json"), contains(message));
  }
}

TEST_CASE("a damaged tokenizer file is refused or still round trips") {
  const Vocabulary vocabulary = small_vocabulary({"<bos>", "<eos>", "<pad>"}, Pattern::ptf);
  const std::string file =
      GENERATE(0, 1) == 0 ? write_hf_tokenizer(vocabulary) : write_bytebpe_tokenizer(vocabulary);
  const std::string text = arbitrary_bytes(0, 100) + "abc";
  int refused = 0;
  for (int seed = 0; seed < 500; ++seed) {
    const Random random(seed);
    std::string damaged = file;
    damaged[random.below(file.size(), 0)] = "019-\"[{a \xff"[random.below(10, 1)];
    try {
      const Tokenizer tokenizer = Tokenizer::parse(damaged, "tok.json");
      REQUIRE(tokenizer.decode(tokenizer.encode(text)) == text);
    } catch (const DataError&) {
      ++refused;
    }
  }
  CHECK(refused > 250);
}

}  // namespace
}  // namespace dew::test
