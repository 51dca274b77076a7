#include <string>

#include "support/refusal.h"

namespace dew::test {
namespace {

constexpr const char* kWordLevel = R"({"lowercase": true,
  "merges": [["ab", "c"], ["a", "b"], ["ab", "</w>"], ["c", "c"], ["\u03c2", "</w>"]],
  "word_to_index": {"a": 0, "b": 1, "c": 2, "</w>": 3, "ab": 4, "ab</w>": 5, "abc": 6, "\u03c3": 7,
                    "\u03c2</w>": 8, "<bos>": 9, "<eos>": 10, "<pad>": 11, "<unk>": 12},
  "bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>", "unk_token": "<unk>"})";

/// Holds book.txt, PyTensorForge's ptf.json and words.json, and tok.json with its rank file tok.tiktoken.
struct Formats : Scratch {
  Formats() {
    write("words.json", kWordLevel);
    must_run(R"(cp "$DEW_SOURCE/tests/data/bytebpe/corpus.txt" book.txt &&
                cp "$DEW_SOURCE/tests/data/bytebpe/tokenizer.json" ptf.json &&
                dew-tokenize train book.txt -o tok.json --vocab-size 400 &&
                dew-tokenize convert tok.json -o tok.tiktoken)");
  }
};

TEST_CASE("a word-level tokenizer replays its merges in order") {
  const Formats here;
  const auto encode = [&](const std::string& text) {
    here.write("text.txt", text);
    return here.must_run("dew-tokenize encode -t words.json text.txt");
  };
  CHECK(encode(" AB\u00a0\x1c"
               "abc\n") == "5 4 2 3\n");           // ab comes about after the turn of ab c
  CHECK(encode("abx acc a\xff") == "12 12 12\n");  // no x; cc is no token; a stray byte
  CHECK(encode("\u03a3A\u03a3") == "7 0 8\n");
  CHECK(here.must_run("echo 9 3 5 3 3 0 11 1 3 12 5 10 | dew-tokenize decode -t words.json") ==
        "ab ab <unk>ab");
  CHECK_THAT(here.must_run("dew-tokenize info words.json --json"),
             contains(R"("kind":"word-level-bpe","vocab_size":13,"merges":5)") && contains("lowercase"));
  check_refusal(here.run("dew-tokenize convert words.json -o out.json"), 1, {"word-level", "lose"});
}

TEST_CASE("datasets and checkpoints carry every kind of tokenizer") {
  const Formats here;
  const std::string tokenizer =
      GENERATE("words.json", "tok.tiktoken --pattern cl100k --special '<x>=450' --eos-token '<x>'");
  here.write("config.json", R"({"model": {"layers": 1, "width": 16, "heads": 1}, "train": {"steps": 1}})");
  here.must_run("dew-window text book.txt -o data --context 16 -t " + tokenizer +
                " && dew-train config.json --data data -o run");
  for (const std::string command : {"info --json", "encode book.txt --eos"}) {
    CHECK(here.must_run("dew-tokenize " + command + " -t run") ==
          here.must_run("dew-tokenize " + command + " -t " + tokenizer));
  }
  if (tokenizer != "words.json") return;
  const std::string generate = "dew-sample generate run --prompt ab --max-new-tokens 60 --ignore-eos";
  const std::string text = here.must_run(
      generate + R"( --json | sed 's/.*"ids":\[//; s/\].*//; s/,/ /g' | dew-tokenize decode -t run)");
  CHECK_THAT(text, contains(" ") && !contains("  "));
  CHECK_THAT(here.must_run(generate + " --json"), contains("\"text\":\"" + text + "\""));
}

TEST_CASE("a tokenizer that no checkpoint could hold makes no dataset") {
  const Formats here;
  here.write("huge.json", here.read("tok.json").append(46'000'000, '\n'));
  here.must_run("dew-tokenize info huge.json");
  check_refusal(here.run("dew-window text book.txt -t huge.json -o data --context 16"), 1,
                {"tokenizer", "limit"});
  here.must_run("test ! -e data");
}

TEST_CASE("a large file's ids do not depend on threads or pipes with any pattern") {
  const Formats here;
  here.must_run(R"(set -e
    while [ $(wc -c < book.txt) -lt 2500000 ]; do cat book.txt book.txt > two; mv two book.txt; done
    printf '\377 \303' >> book.txt
    for pattern in o200k '(?<=ca)b|\S+|\s'; do
      dew-tokenize convert tok.tiktoken --pattern "$pattern" -o split.json
      dew-tokenize encode -t split.json book.txt --input-format raw --threads 1 > ids
      cat book.txt | dew-tokenize encode -t split.json --input-format raw --threads 3 | cmp - ids
      dew-tokenize decode -t split.json ids | cmp - book.txt
    done)");
}

TEST_CASE("dew-tokenize convert goes there and back and appends special tokens") {
  const Formats here;
  CHECK(here.must_run("dew-tokenize convert ptf.json -o - > hf.json && "
                      "dew-tokenize convert hf.json --format bytebpe -o -") == here.must_run("cat ptf.json"));
  const std::string flags =
      "--pattern 'gpt2' --special '<bos>=397' --special '<eos>=398' --special '<pad>=399'";
  CHECK_THAT(here.run("dew-tokenize convert tok.json --format tiktoken -o -").err, contains(flags));
  CHECK(here.must_run("dew-tokenize convert tok.tiktoken -o - " + flags) == here.must_run("cat tok.json"));
  here.must_run("dew-tokenize convert tok.json --special '<|a|>' --special '<eos>' -o more.json");
  CHECK(here.must_run("printf '<|a|><eos>' | dew-tokenize encode -t more.json --allow-special") ==
        "400 398\n");
  CHECK(here.must_run("dew-tokenize encode -t tok.json --special '<x>' --eos-token '<x>' --eos </dev/null") ==
        "400\n");
}

TEST_CASE("dew-tokenize convert names what would be lost and writes nothing") {
  const Formats here;
  const auto convert = [&](const std::string& words) {
    return here.run("dew-tokenize convert -o out " + words);
  };
  here.must_run(R"(sed 's/"normalizer": null/"normalizer": {"type": "NFC"}/' tok.json > nfc.json
                   sed 's/"lstrip": false/"lstrip": true/' tok.json > strips.json
                   sed '/"o n",/d' tok.json > fewer.json)");
  check_refusal(convert("tok.json --format bytebpe"), 1, {"tok.json", "gpt2 pattern"});
  check_refusal(convert("nfc.json --format tiktoken"), 1, {"NFC"});
  check_refusal(convert("strips.json --format tiktoken"), 1, {"white space"});
  check_refusal(convert("fewer.json --format tiktoken"), 1, {"merges"});
  check_refusal(convert("tok.json --special on"), 2, {"--special", "already token"});
  check_refusal(convert("tok.json --special '<x>=500'"), 2, {"--special", "only for rank files"});
  check_refusal(convert("tok.tiktoken --pattern gpt2 --special '<x>=5'"), 2, {"id 5 is taken"});
  here.must_run("test ! -e out");
}

TEST_CASE("a file that is no tokenizer that dew reads is refused by what it is") {
  const Formats here;
  const std::vector<std::pair<std::string, std::string>> files = {
      {R"({"model": {"type": "Unigram", "vocab": []}})", "Unigram"},
      {R"({"model": {"vocab": {}, "max_input_chars_per_word": 100}})", "WordPiece"},
      {R"({"model": {"vocab": {}, "byte_fallback": true}})", "SentencePiece-style"},
      {R"({"model": {"vocab": {}}, "pre_tokenizer": {"type": "Whitespace"}})", "Whitespace"},
      {std::string("\n\x0e\n\x05<unk>\x15\0\0\0\0\x18\x02", 16), "save_pretrained"},
      {R"({"model": {"layers": 2}})", "not a tokenizer"},
      {"{\n// two layers\n}", "comments"},
      {R"({"model_type": "gpt2"})", "a model's config"},
      {"\x1f\x8b\x08", "compressed"},
      {"Call me Ishmael.\nSome", "not a tokenizer: it starts with \"Call me Ishmael.\","},
      {"[1]", "not a tokenizer"}};
  for (const auto& [content, what] : files) {
    here.write("file", content);
    check_refusal(here.run("dew-tokenize info file"), 1, {"file", what});
  }
  here.must_run("sed '300s/ /,/' tok.tiktoken > broken; head -n 100 tok.tiktoken > cut");
  check_refusal(here.run("dew-tokenize info tok.tiktoken"), 2, {"rank file", "--pattern"});
  check_refusal(here.run("dew-tokenize info tok.tiktoken --pattern cl100"), 2, {"cl100k"});
  check_refusal(here.run("dew-tokenize info tok.json --pattern gpt2"), 2, {"rank files"});
  check_refusal(here.run("dew-tokenize info broken --pattern gpt2"), 1, {"broken: line 300"});
  check_refusal(here.run("dew-tokenize info cut --pattern gpt2"), 1, {"0x64", "cut short"});
}

}  // namespace
}  // namespace dew::test
