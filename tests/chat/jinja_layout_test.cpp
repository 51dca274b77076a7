#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/random.h"
#include "chat/chat_encoder.h"
#include "chat/thinking.h"
#include "support/catch.h"
#include "support/paths.h"

// Each template here has one habit of a published one. templates_check.py compares those with transformers.
namespace dew::test {
namespace {

using Talk = std::vector<ChatMessage>;
using Texts = std::vector<std::string>;

constexpr const char* kPlainTurns = R"({% for m in messages %}<{{ m.role }}>{{ m.content }}
{%- for call in m.tool_calls %}({{ call.function.name }} {{ call.function.arguments | tojson }}){% endfor %}<|end|>
{%- endfor %}{% if add_generation_prompt %}<assistant>{% endif %})";
/// Only the replies after the last question keep their reasoning.
constexpr const char* kForgetfulTurns = R"({% set last = namespace(at=0) %}
{% for m in messages %}{% if m.role == 'user' %}{% set last.at = loop.index %}{% endif %}{% endfor %}
{% for m in messages %}<{{ m.role }}>{% if m.reasoning_content and loop.index > last.at %}~{{ m.reasoning_content }}~{% endif %}
{{- m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %})";
constexpr const char* kClosedTurns =
    R"({% for m in messages %}<{{ m.role }}>{{ m.content }}<|end|>{% endfor %}
{{- '<assistant>' if add_generation_prompt else eos_token }})";
constexpr const char* kMarkedTurns = R"({% for m in messages %}<{{ m.role }}>
{%- if m.role == 'assistant' %}{% generation %}{{ m.content }}{% endgeneration %}:{% generation %}<|end|>{% endgeneration %}
{%- else %}{{ m.content }}<|end|>{% endif %}{% endfor %})";

const Tokenizer& layout_tokenizer() {
  static const Tokenizer tokenizer = Tokenizer::load(source_path("tests/data/bytebpe/tokenizer.json"));
  return tokenizer;
}

ChatTemplate jinja_of(const std::string& source) {
  return ChatTemplate::from_jinja({{"default", source}});
}

ChatEncoder encoder_of(const ChatTemplate& chat) {
  return {chat, layout_tokenizer(), "tok.json"};
}

/// With what is learnt in square brackets.
std::string bracketed(const ChatExample& example) {
  std::string text;
  for (size_t at = 0; at < example.ids.size(); ++at) {
    if (example.weights[at] == 1 && (at == 0 || example.weights[at - 1] == 0)) text += '[';
    text += layout_tokenizer().token_bytes(example.ids[at]);
    if (example.weights[at] == 1 && (at + 1 == example.ids.size() || example.weights[at + 1] == 0))
      text += ']';
  }
  return text;
}

Texts taught(const std::string& source, const Talk& talk, const std::vector<bool>& is_learnt = {}) {
  Texts texts;
  for (const ChatExample& example : encoder_of(jinja_of(source)).examples(talk, {}, is_learnt))
    texts.push_back(bracketed(example));
  return texts;
}

ChatMessage asks(const std::string& content) {
  return {ChatRole::user, content};
}

ChatMessage says(const std::string& content, const std::string& reasoning = "") {
  return {ChatRole::assistant, content, reasoning};
}

ChatMessage calls(const std::string& name, const std::string& arguments = "{}") {
  return {.role = ChatRole::assistant, .tool_calls = {ToolCall{.name = name, .arguments = arguments}}};
}

TEST_CASE("a reply is what it adds to its prompt", "[chat]") {
  const Talk talk = {asks("a"), calls("f", R"({"x":1})"), {ChatRole::tool, "r"}, says("b"), asks("c")};
  CHECK(
      taught(kPlainTurns, talk) ==
      Texts{
          R"(<user>a<|end|><assistant>[(f {"x": 1})<|end|>]<tool>r<|end|><assistant>[b<|end|>]<user>c<|end|>)"});
  CHECK(taught(kPlainTurns, {says("a"), says("b")}, {true, false}) ==
        Texts{"<assistant>[a<|end|>]<assistant>b<|end|>"});
}

TEST_CASE("a reply that the template later rewrites gets an example of its own", "[chat]") {
  const Talk talk = {asks("a"),      says("b"), asks("c"),     says("d", "1"),
                     says("e", "2"), asks("f"), says("g", "3")};
  const std::string start = "<user>a<|end|><assistant>";
  const std::string last =
      start +
      "b<|end|><user>c<|end|><assistant>d<|end|><assistant>e<|end|><user>f<|end|><assistant>[~3~g<|end|>]";
  CHECK(taught(kForgetfulTurns, talk) ==
        Texts{start + "[b<|end|>]<user>c<|end|><assistant>[~1~d<|end|>]<assistant>[~2~e<|end|>]", last});
  ChatEncoder encoder = encoder_of(jinja_of(kForgetfulTurns));
  CHECK(bracketed(encoder.pair(std::span(talk).first(6), std::span(talk).last(1), Talk{says("h")})[0]) ==
        last);
  CHECK_THROWS_WITH(encoder.pair(std::span(talk).first(3), std::span(talk).last(4), Talk{says("h")}),
                    contains("not one sequence"));
}

TEST_CASE("a closing EOS splits nothing, and is learnt after a reply", "[chat]") {
  const Talk talk = {asks("a"), says("b"), asks("c"), says("d")};
  const std::string start = "<user>a<|end|><assistant>[b<|end|>]<user>c<|end|><assistant>";
  CHECK(taught(kClosedTurns, talk) == Texts{start + "[d<|end|><eos>]"});
  CHECK(taught(kClosedTurns, talk, {true, false}) == Texts{start + "d<|end|><eos>"});
  ChatEncoder encoder = encoder_of(jinja_of(kClosedTurns));
  const ChatExample example = encoder.examples(talk).back();
  CHECK(example.reply_ends.back() + 1 == std::ssize(example.ids));
  CHECK(encoder.closing_eos() == layout_tokenizer().eos());
  CHECK(encoder.stop_ids() == layout_tokenizer().encode("<|end|>", true));
}

TEST_CASE("generation blocks decide what is learnt", "[chat]") {
  const Talk talk = {asks("a"), says("b"), asks("c"), says("d")};
  CHECK(taught(kMarkedTurns, talk, {false, true}) ==
        Texts{"<user>a<|end|><assistant>b:<|end|><user>c<|end|><assistant>[d]:[<|end|>]"});
}

TEST_CASE("a reply is learnt in the context of its prompt, where the finished text has another", "[chat]") {
  const std::string source = R"({% for m in messages[1:] %}{% if m.role == 'user' %}(
{%- if loop.last %}{{ messages[0].content }}:{% endif %}{{ m.content }}){% else %} {{ m.content }}<eos>{% endif %}{% endfor %})";
  CHECK(taught(source, {{ChatRole::system, "S"}, asks("a"), says("b)"), asks("c"), says("d")}) ==
        Texts{"(S:a)[ b)<eos>]", "(a) b)<eos>(S:c)[ d<eos>]"});
}

TEST_CASE("reasoning that the prompt closes or the template loses is an error", "[chat]") {
  const std::string source =
      R"({% for m in messages %}<{{ m.role }}>{% if m.role != 'user' %}({{ m.reasoning_content }}){% endif %}
{{- m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<assistant>(){% endif %})";
  CHECK(taught(source, {asks("a"), says("b)")}) == Texts{"<user>a<|end|><assistant>()[b)<|end|>]"});
  CHECK_THROWS_WITH(taught(source, {asks("a"), says("b)", "why")}), contains(R"x(its prompt ends in ")")x"));
  CHECK_THROWS_WITH(taught(kPlainTurns, {asks("a"), says("b", "why")}), contains("--reasoning drop"));
  CHECK_THROWS_WITH(taught("{% for m in messages %}{{ m.content.split('</think>')[-1] }}<eos>{% endfor %}",
                           {asks("a"), says("<think>why</think>b")}),
                    contains("leaves out the reasoning of reply 1"));
}

/// The prompt opens a thought, or holds an empty one. `reply` is the Jinja of a finished reply.
std::string switched_turns(const std::string& reply, const std::string& on = "<think>\n") {
  return "{% for m in messages %}<{{ m.role }}>{% if m.role == 'user' %}{{ m.content }}<|end|>{% else %}" +
         reply + "{% endif %}{% endfor %}{% if add_generation_prompt %}<assistant>{{ '" + on +
         "' if enable_thinking else '<think>\n\n</think>' }}{% endif %}";
}

const std::string kThoughtReply = "<think>\n{{ m.reasoning_content }}\n</think>{{ m.content }}<|end|>";
/// Its block starts where a tokenizer would start a token.
const std::string kMarkedThoughtReply =
    R"({{ '<think>\n' }}{{ '\n' if not m.reasoning_content }}{{ '' if enable_thinking else '</think>' }})"
    R"({% generation %}{{ m.reasoning_content ~ '\n' if m.reasoning_content }})"
    R"({{ '</think>' if enable_thinking }}{{ m.content }}<|end|>{% endgeneration %})";
const std::string kAsked = "<user>a<|end|><assistant>";

ChatEncoder encoder_with_thinking(const std::string& source, const Json& setting) {
  ChatTemplate chat = jinja_of(source);
  REQUIRE(chat.set_variable("enable_thinking", setting));
  return encoder_of(chat);
}

TEST_CASE("thinking is on for the replies that have reasoning, and off for the others", "[chat]") {
  const std::string thought = kAsked + "<think>\n[why\n</think>b<|end|>]";
  const std::string direct = kAsked + "<think>\n\n</think>[b<|end|>]";
  for (const std::string& source : {switched_turns(kThoughtReply), switched_turns(kMarkedThoughtReply)}) {
    CHECK(taught(source, {asks("a"), says("b", "why")}) == Texts{thought});
    CHECK(taught(source, {asks("a"), says("b")}) == Texts{direct});
    CHECK(taught(source, {asks("a"), says("<think>\n\n</think>\n\nb")}) == Texts{direct});
    CHECK(taught(source, {asks("a"), says("b"), asks("c"), says("d", "so")}) ==
          Texts{direct,
                kAsked +
                    "<think>\n\n</think>b<|end|><user>c<|end|><assistant><think>\n[so\n</think>d<|end|>]"});
  }
  const std::string verbatim =
      switched_turns(R"({{ '' if enable_thinking else '<think>\n\n</think>' }}{{ m.content }}<|end|>)", "");
  CHECK(taught(verbatim, {asks("a"), says("<think>why</think>b")}) ==
        Texts{kAsked + "[<think>why</think>b<|end|>]"});
  CHECK(taught(verbatim, {asks("a"), says("why</think>b")}) == Texts{kAsked + "[why</think>b<|end|>]"});
  CHECK(taught(switched_turns("{% generation %}" + kThoughtReply + "{% endgeneration %}"),
               {asks("a"), says("b")}) == Texts{direct});
  // Only the prompt has the empty thought.
  const std::string bare = switched_turns("{{ m.content }}<|end|>", "");
  CHECK(taught(bare, {asks("a"), says("b")}) == Texts{direct});
  CHECK(taught(bare, {says("b")}) == Texts{"<assistant>[b<|end|>]"});
}

TEST_CASE("a given enable_thinking holds, and refuses a reply that cannot follow its prompt", "[chat]") {
  const Talk direct = {asks("a"), says("b")};
  const Talk thought = {asks("a"), says("b", "why")};
  for (const std::string& source : {switched_turns(kThoughtReply), switched_turns(kMarkedThoughtReply)}) {
    CHECK(bracketed(encoder_with_thinking(source, true).examples(direct).at(0)) ==
          kAsked + "<think>\n[\n</think>b<|end|>]");
    ChatEncoder off = encoder_with_thinking(source, false);
    CHECK_THROWS_WITH(off.examples(thought), contains("reply 1 has reasoning") && contains("--template-var"));
    CHECK_NOTHROW(off.examples(thought, {.variables = R"({"enable_thinking": true})"}));
    CHECK_NOTHROW(off.examples(Talk{asks("a"), says("b", "why"), asks("c"), says("d")}, {}, {false, true}));
    CHECK_THROWS_WITH(encoder_with_thinking(source, nullptr)
                          .examples(thought, {.variables = R"({"enable_thinking": false})"}),
                      contains("chat_template_kwargs"));
  }
  for (const char* reply :
       {"{{ m.content }}<|end|>", "{% generation %}{{ m.content }}<|end|>{% endgeneration %}"})
    CHECK_THROWS_WITH(encoder_with_thinking(switched_turns(reply), true).examples(direct),
                      contains("never closes"));
  // A template that has no switch, and never thinks.
  CHECK_THROWS_WITH(taught("{% for m in messages %}{{ '</think>' if m.role != 'user' }}{{ m.content }}<|end|>"
                           "{% endfor %}{{ '</think>' if add_generation_prompt }}",
                           {asks("a"), says("<think>why</think>b")}),
                    contains("starts the reply after its thought"));
}

TEST_CASE("both sides of a pair follow one prompt, which thinks if either does", "[chat]") {
  ChatEncoder encoder = encoder_of(jinja_of(switched_turns(kThoughtReply)));
  const auto sides = [&](const ChatMessage& chosen, const ChatMessage& rejected) {
    const auto examples = encoder.pair(Talk{asks("a")}, Talk{chosen}, Talk{rejected});
    return Texts{bracketed(examples[0]), bracketed(examples[1])};
  };
  const std::string thought = kAsked + "<think>\n[why\n</think>b<|end|>]";
  const std::string closed = kAsked + "<think>\n[\n</think>c<|end|>]";
  CHECK(sides(says("b", "why"), says("c")) == Texts{thought, closed});
  CHECK(sides(says("c"), says("b", "why")) == Texts{closed, thought});
  CHECK(sides(says("b"), says("c")) ==
        Texts{kAsked + "<think>\n\n</think>[b<|end|>]", kAsked + "<think>\n\n</think>[c<|end|>]"});
}

TEST_CASE("in any mix of replies, each is learnt once, after the prompt that suits it", "[chat]") {
  for (const std::string& reply : {kThoughtReply, kMarkedThoughtReply}) {
    ChatEncoder encoder = encoder_of(jinja_of(switched_turns(reply)));
    for (uint64_t seed = 0; seed < 20; ++seed) {
      INFO(reply << " seed " << seed);
      uint64_t draws = 0;
      const auto below = [&](size_t count) { return Random(seed).below(count, draws++); };
      Talk talk;
      std::vector<bool> is_learnt;
      Texts wanted;
      for (uint64_t turns = 1 + below(14); turns > 0; --turns) {
        talk.push_back(asks("a"));
        const bool thinks = below(2) == 0;
        is_learnt.push_back(below(4) > 0);
        if (is_learnt.back()) {
          wanted.push_back(encoder.text(talk, with_thinking({}, thinks), true) +
                           (thinks ? "[why\n</think>b<|end|>]" : "[b<|end|>]"));
        }
        talk.push_back(says("b", thinks ? "why" : ""));
      }
      Texts found;
      for (const ChatExample& example : encoder.examples(talk, {}, is_learnt)) {
        const std::string text = bracketed(example);
        for (size_t at = text.find('['); at != std::string::npos; at = text.find('[', at + 1)) {
          std::string context = text.substr(0, at);
          std::erase_if(context, [](char letter) { return letter == '[' || letter == ']'; });
          found.push_back(context + text.substr(at, text.find(']', at) + 1 - at));
        }
      }
      std::ranges::sort(found);
      std::ranges::sort(wanted);
      CHECK(found == wanted);
    }
  }
}

TEST_CASE("a template with no token after a reply stops at its next turn, and learns EOS", "[chat]") {
  const std::string source =
      "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{{ 'assistant:' if "
      "add_generation_prompt }}";
  CHECK(taught(source, {asks("a"), says("b")}) == Texts{"user: a\nassistant:[ b\n<eos>]"});
  const ChatEncoder encoder = encoder_of(jinja_of(source));
  CHECK(encoder.stop_strings() == Texts{"\nuser:"});
  CHECK(encoder.strips_reply_start());
  CHECK(encoder.without_suffix("b\n") == "b");
}

TEST_CASE("rarer habits of templates lose no content and no end of a turn", "[chat]") {
  const Talk talk = {asks("a"), says("b"), asks("c"), says("d")};
  CHECK(taught("{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}<|assistant|>",
               talk) ==
        Texts{"<|user|>a<|end|><|assistant|>[b<|end|>]<|user|>c<|end|><|assistant|>[d<|end|>]"});
  CHECK(taught("{% for m in messages %}<|{{ m.role }}|>{{ m.content[0].text }}{% endfor %}"
               "{{ '<|assistant|>' if add_generation_prompt }}",
               talk) == Texts{"<|user|>a<|assistant|>[b<|user|>]c<|assistant|>[d<eos>]"});
  CHECK(taught("{% for m in messages %}{{ '</think>' if m.role != 'user' }}{{ m.content }}<|end|>{% endfor %}"
               "{{ '<think>' if add_generation_prompt }}",
               talk) == Texts{"a<|end|><think>[</think>b<|end|>]",
                              "a<|end|></think>b<|end|>c<|end|><think>[</think>d<|end|>]"});
  // Blank lines after the last tag of a file.
  CHECK(taught(std::string(kPlainTurns) + "\n\n\n", {asks("a"), says("b\nb"), asks("c"), says("d")}) ==
        Texts{"<user>a<|end|><assistant>\n[b\nb<|end|>\n]",
              "<user>a<|end|><assistant>b\nb<|end|><user>c<|end|><assistant>\n[d<|end|>\n]"});
}

TEST_CASE("in any conversation, each reply is learnt once, after the ids of its prompt", "[chat]") {
  constexpr std::array kPieces = {"the",   " ",  "\n",    "<|end|>", "<assistant>",
                                  "<eos>", "<|", "end|>", "é",       "~"};
  for (const char* source : {kPlainTurns, kForgetfulTurns, kClosedTurns}) {
    ChatEncoder encoder = encoder_of(jinja_of(source));
    for (uint64_t seed = 0; seed < 30; ++seed) {
      INFO(source << " seed " << seed);
      uint64_t draws = 0;
      const auto below = [&](size_t count) { return Random(seed).below(count, draws++); };
      const auto text = [&] {
        return std::string(kPieces[below(kPieces.size())]) + kPieces[below(kPieces.size())];
      };
      Talk talk;
      std::vector<std::vector<TokenId>> prompts;
      std::vector<bool> is_learnt;
      for (uint64_t turns = 1 + below(14); turns > 0; --turns) {
        talk.push_back({talk.empty() || below(2) == 0 ? ChatRole::user : ChatRole::tool, text()});
        is_learnt.push_back(below(4) > 0);
        if (is_learnt.back()) prompts.push_back(encoder.prompt(talk).ids);
        talk.push_back(
            says(text(), source == kForgetfulTurns && below(seed % 2 == 0 ? 2 : 20) == 0 ? "so" : ""));
      }
      const std::vector<ChatExample> examples = encoder.examples(talk, {}, is_learnt);
      std::vector<std::vector<TokenId>> contexts;
      for (const auto& [ids, weights, ends, thinks] : examples) {
        for (int64_t at = 1; at < std::ssize(ids); ++at) {
          if (weights[at] > weights[at - 1]) contexts.emplace_back(ids.begin(), ids.begin() + at);
        }
      }
      REQUIRE(contexts.size() == prompts.size());
      for (size_t reply = 0; reply < prompts.size(); ++reply) {
        // A prompt, like transformers, may join the start of an earlier reply to its header.
        if (reply == 0) CHECK(contexts[reply] == prompts[reply]);
        CHECK(contexts[reply].back() == prompts[reply].back());
        CHECK(layout_tokenizer().decode(contexts[reply], true) ==
              layout_tokenizer().decode(prompts[reply], true));
      }
      if (source == kForgetfulTurns) continue;
      REQUIRE(examples.size() == 1);
      const auto is_special = [](TokenId id) { return layout_tokenizer().is_special(id); };
      CHECK(std::ranges::count_if(examples[0].ids, is_special) ==
            std::ssize(talk) + (source == kClosedTurns ? 1 : 0));
    }
  }
}

TEST_CASE("a prompt loses whole turns, and then calls with their results", "[chat]") {
  ChatEncoder encoder = encoder_of(jinja_of(kPlainTurns));
  const ChatMessage result{ChatRole::tool, "r"};
  const Talk talk = {{ChatRole::system, "S"},
                     asks("a"),
                     calls("f"),
                     result,
                     says("b"),
                     asks("c"),
                     calls("g"),
                     result,
                     result,
                     calls("h"),
                     result};
  ChatPrompt prompt = encoder.prompt(talk);
  prompt = encoder.prompt(talk, {}, std::ssize(prompt.ids) - 1);
  CHECK(prompt.dropped == 4);
  prompt = encoder.prompt(talk, {}, std::ssize(prompt.ids) - 1);
  CHECK(layout_tokenizer().decode(prompt.ids) == "<system>S<user>c<assistant>(h {})<tool>r<assistant>");
  CHECK_THROWS_WITH(encoder.prompt(talk, {}, std::ssize(prompt.ids) - 1),
                    contains("even without earlier turns"));
  CHECK(encoder.prompt_near(talk, {}, 1, 1000).ids == prompt.ids);
}

TEST_CASE("a given system message replaces or removes the message that a template makes up", "[chat]") {
  ChatTemplate chat = jinja_of(
      std::string("{{ bos_token }}{% if messages[0].role != 'system' %}<system>Usual<|end|>{% endif %}") +
      kPlainTurns);
  const auto prompt = [&] {
    return layout_tokenizer().decode(encoder_of(chat).prompt(Talk{asks("<eos>")}).ids);
  };
  CHECK(prompt() == "<system>Usual<user><eos><assistant>");
  chat.set_default_system("Mine<eos>");
  CHECK(prompt() == "<system>Mine<eos><user><eos><assistant>");
  chat.set_default_system("");
  CHECK(prompt() == "<user><eos><assistant>");
  CHECK(encoder_of(chat).starts_with_bos());
}

TEST_CASE("tools choose the template named tool_use, and messages take the shape that it reads", "[chat]") {
  const ChatEncoder encoder = encoder_of(ChatTemplate::from_jinja(
      {{"default", "{% for m in messages %}{{ m.thinking }}{{ m.content }}{% endfor %}"},
       {"tool_use", R"({{ tools[0].function.name }}:{% for m in messages %}{% if m.content is none %}
{{- '>' + m.tool_calls[0].function.arguments }}{% else %}{{ m.content }}{% endif %}{% endfor %})"}}));
  const TemplateFeatures features = encoder.features();
  CHECK((features.tools && features.tool_calls && features.tool_results && features.reasoning));
  CHECK(encoder.text(Talk{asks("a"), says("c", "b")}, {}, false) == "abc");
  CHECK(encoder.text(Talk{asks("a"), calls("f", R"({"x":1})")}, {.tools = R"([{"function": {"name": "f"}}])"},
                     false) == R"(f:a>{"x":1})");
  CHECK_FALSE(encoder_of(jinja_of(kClosedTurns)).features().tool_calls);
}

}  // namespace
}  // namespace dew::test
