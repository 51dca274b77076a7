#include "chat/jinja_template.h"

#include <array>

#include "base/random.h"
#include "support/catch.h"
#include "support/paths.h"
#include "tokenizer/formats/tokenizer_converter.h"

// chat_check.py compares both directions with transformers, and the export with llama.cpp.
namespace dew::test {
namespace {

const Tokenizer& tokenizer_of_every_template() {
  static const Tokenizer tokenizer =
      with_specials(with_specials(Tokenizer::load(source_path("tests/data/bytebpe/tokenizer.json")),
                                  ChatTemplate::load("chatml").special_names(), ""),
                    ChatTemplate::load("llama3").special_names(), "");
  return tokenizer;
}

std::string recognised(const std::string& jinja) {
  return from_jinja(jinja, tokenizer_of_every_template()).serialize();
}

std::string sample_jinja(const std::string& name) {
  return read_file(source_path("tests/data/fuzz/jinja/" + name));
}

TEST_CASE("chat templates in Jinja are recognised by what they render", "[chat]") {
  ChatTemplate chatml = ChatTemplate::load("chatml");
  CHECK(recognised(sample_jinja("chatml-thinking")) == chatml.serialize());
  chatml.default_system = "Say \"yes\".";
  CHECK(recognised(sample_jinja("chatml-default")) == chatml.serialize());

  ChatTemplate llama = ChatTemplate::load("llama3");
  append_text(llama.system->prefix, "Day: Monday\n");
  llama.default_system = "";
  llama.later_system = LaterSystem::drop;
  CHECK(recognised(sample_jinja("llama3-preamble")) == llama.serialize());
  llama.later_system = LaterSystem::keep;
  llama.later_system_frame = ChatTemplate::load("llama3").system;
  CHECK(recognised(sample_jinja("llama3-later-system")) == llama.serialize());

  CHECK(recognised(sample_jinja("own-frames")) ==
        ChatTemplate::parse(R"({"name": "imported", "stop_tokens": "<eos>",
      "roles": {"user": {"prefix": [{"special": "<|user|>"}, "» "], "suffix": "\t"},
                "assistant": {"prefix": {"special": "<|assistant|>"}, "suffix": {"special": "<eos>"}}}})",
                            "test")
            .serialize());
}

TEST_CASE("chat templates in Jinja that dew cannot follow are refused with the reason", "[chat]") {
  CHECK_THROWS_WITH(recognised(sample_jinja("bad-numbered")), contains("fixed prefix and suffix"));
  CHECK_THROWS_WITH(recognised(sample_jinja("bad-function")), contains("lipsum"));
  CHECK_THROWS_WITH(recognised(sample_jinja("bad-doubling")), contains("more memory"));
  CHECK_THROWS_WITH(recognised("{{ " + std::string(50'000, '(') + " }}"), contains("nested"));
  CHECK_THROWS_WITH(recognised(std::string(kMaxJinjaBytes + 1, ' ')), contains("over"));
}

TEST_CASE("chat templates come back from their Jinja and follow an edit of it", "[chat]") {
  for (const std::string_view name : ChatTemplate::kBuiltIn) {
    const ChatTemplate chat = ChatTemplate::load(std::string(name));
    std::string jinja = to_jinja(chat);
    CHECK(recognised(jinja) == chat.serialize());
    CHECK(recognised(jinja.substr(jinja.find('\n') + 1)) == chat.serialize());  // without the comment
  }
  ChatTemplate chat = ChatTemplate::load("chatml");
  chat.default_system = "Old";
  std::string edited = to_jinja(chat);
  edited.replace(edited.rfind("Old"), 3, "New");
  chat.default_system = "New";
  CHECK(recognised(edited) == chat.serialize());

  for (const LaterSystem rule : {LaterSystem::replace_default, LaterSystem::drop, LaterSystem::refuse}) {
    chat.later_system = rule;
    const std::string jinja = to_jinja(chat);
    CHECK(recognised(jinja) == chat.serialize());
    CHECK(recognised(jinja.substr(jinja.find('\n') + 1)) == chat.serialize());
  }

  constexpr std::array kAwkward = {"'",  "\"", "\\", "\n",   "\r", " ", "{{",
                                   "}}", "{%", "%}", " -#}", "é",  "n"};
  for (uint64_t seed = 0, draws = 0; seed < 20; ++seed) {
    const auto text = [&] {
      std::string drawn;
      for (int piece = 0; piece < 4; ++piece) drawn += kAwkward[Random(seed).below(kAwkward.size(), draws++)];
      return drawn;
    };
    const auto frame = [&] { return ChatFrame{{{text()}}, {{"<|end|>", true}, {text()}}}; };
    chat = {.name = text(),
            .add_bos = seed % 2 == 0,
            .system = frame(),
            .user = frame(),
            .assistant = frame(),
            .stop_strings = {text()},
            .trim_content = seed % 3 == 0,
            .default_system = text()};
    CHECK(recognised(to_jinja(chat)) == chat.serialize());
  }
}

}  // namespace
}  // namespace dew::test
