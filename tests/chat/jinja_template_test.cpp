#include <array>
#include <nlohmann/json.hpp>

#include "base/random.h"
#include "chat/chat_template.h"
#include "chat/jinja/program.h"
#include "support/catch.h"
#include "support/paths.h"
#include "tokenizer/formats/tokenizer_converter.h"

// chat_check.py compares the exported Jinja with transformers and llama.cpp.
namespace dew::test {
namespace {

const Tokenizer& tokenizer_of_every_template() {
  static const Tokenizer tokenizer =
      with_specials(with_specials(Tokenizer::load(source_path("tests/data/bytebpe/tokenizer.json")),
                                  FrameTemplate::built_in("chatml").value().special_names(), ""),
                    FrameTemplate::built_in("llama3").value().special_names(), "");
  return tokenizer;
}

ChatTemplate without_comment(const ChatTemplate& chat) {
  const std::string jinja = chat.to_jinja().at("default");
  return ChatTemplate::from_jinja({{"default", jinja.substr(jinja.find('\n') + 1)}});
}

TEST_CASE("a Jinja template is stored as it came, with its variables and date", "[chat]") {
  const JinjaSources sources = {{"default", "{{ mood }} {{ strftime_now('%Y') }}\r\n"}, {"tool_use", "é"}};
  ChatTemplate chat = ChatTemplate::from_jinja(sources);
  CHECK(chat.set_variable("mood", "calm"));
  CHECK_FALSE(chat.set_variable("moo", 1));
  CHECK(chat.set_date(parse_day("2024-02-29")));
  CHECK(chat.set_date(std::nullopt));
  const ChatTemplate stored = ChatTemplate::parse(chat.serialize(), "test");
  CHECK((stored == chat));
  CHECK(ChatTemplate::from_jinja(sources).to_jinja() == sources);
  const jinja::Program exported(stored.to_jinja().at("default"));
  const std::chrono::sys_days date = parse_day("2024-02-29").value();
  CHECK(exported.render(Json::object(), Json::object(), date).text == "calm 2024");
  CHECK(exported.render({{"mood", "cross"}}, Json::object(), date).text == "cross 2024");
  CHECK(stored.to_json()["date"] == "2024-02-29");
  for (const char* day : {"2023-02-29", "2024-2-9", "2024-02-29 ", "today", ""}) CHECK_FALSE(parse_day(day));
}

TEST_CASE("a Jinja template that cannot be run is refused with the reason", "[chat]") {
  CHECK_THROWS_WITH(ChatTemplate::from_jinja({{"default", std::string(jinja::kMaxSourceBytes + 1, ' ')}}),
                    contains("over"));
  CHECK_THROWS_WITH(ChatTemplate::from_jinja({{"default", "\xff"}}), contains("UTF-8"));
  CHECK_THROWS_WITH(ChatTemplate::from_jinja({{"rag", "x"}}), contains("named default"));
  const std::vector<std::pair<std::string, std::string>> errors = {
      {R"({"jinja": "{{ a"})", "mine.json: jinja cannot be run"},
      {R"({"jinja": 7})", "mine.json: jinja must be"},
      {R"({"jinja": "x", "date": "soon"})", "date must be a day"},
      {R"({"jinja": "x", "variables": []})", "variables must be an object"},
      {R"({"jinja": "x", "roles": {}})", "roles"}};
  for (const auto& [json, error] : errors)
    CHECK_THROWS_WITH(ChatTemplate::parse(json, "mine.json"), contains(error));
}

TEST_CASE("frames come back from their Jinja, unless it was edited", "[chat]") {
  for (const std::string_view name : FrameTemplate::kBuiltIn) {
    const ChatTemplate chat = ChatTemplate::load(std::string(name));
    CHECK(ChatTemplate::from_jinja(chat.to_jinja()).serialize() == chat.serialize());
    CHECK(without_comment(chat).is_jinja());
    for (const std::string_view other : FrameTemplate::kBuiltIn) {
      CHECK(without_comment(chat).agrees_with(ChatTemplate::load(std::string(other)),
                                              tokenizer_of_every_template()) == (other == name));
    }
  }
  ChatTemplate old = ChatTemplate::load("chatml");
  old.set_default_system("Old");
  JinjaSources edited = old.to_jinja();
  edited["default"].replace(edited["default"].rfind("Old"), 3, "New");
  CHECK_FALSE(ChatTemplate::from_jinja(edited).agrees_with(old, tokenizer_of_every_template()));
  old.set_default_system("New");
  CHECK(ChatTemplate::from_jinja(edited).agrees_with(old, tokenizer_of_every_template()));

  constexpr std::array kAwkward = {"'",  "\"", "\\", "\n",   "\r", " ", "{{",
                                   "}}", "{%", "%}", " -#}", "é",  "n"};
  for (uint64_t seed = 0, draws = 0; seed < 20; ++seed) {
    const auto text = [&] {
      std::string drawn;
      for (int piece = 0; piece < 4; ++piece) drawn += kAwkward[Random(seed).below(kAwkward.size(), draws++)];
      return drawn;
    };
    const auto frame = [&] { return ChatFrame{{{text()}}, {{"<|end|>", true}, {text()}}}; };
    const FrameTemplate frames = {.name = text(),
                                  .add_bos = seed % 2 == 0,
                                  .system = frame(),
                                  .user = frame(),
                                  .assistant = frame(),
                                  .stop_strings = {text()},
                                  .trim_content = seed % 3 == 0,
                                  .default_system = text()};
    const ChatTemplate chat = ChatTemplate::from_json(frames.to_json(), "test");
    CHECK(ChatTemplate::from_jinja(chat.to_jinja()).serialize() == chat.serialize());
    CHECK(without_comment(chat).agrees_with(chat, tokenizer_of_every_template()));
  }
}

}  // namespace
}  // namespace dew::test
