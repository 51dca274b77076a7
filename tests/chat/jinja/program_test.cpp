#include "chat/jinja/program.h"

#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "base/error.h"
#include "support/catch.h"
#include "support/paths.h"

namespace dew::test {
namespace {

jinja::Rendered run_jinja(const std::string& source, const Json& data = Json::object()) {
  using namespace std::chrono;
  return jinja::Program(source).render(data, {{"eos", "</s>"}}, sys_days(year(2025) / 3 / 7));
}

/// The output, with users' text between « and ».
std::string with_data_marked(const std::string& source, const std::string& data) {
  jinja::Rendered rendered = run_jinja(source, Json::parse(data));
  for (auto span = rendered.data.rbegin(); span != rendered.data.rend(); ++span)
    rendered.text.insert(span->end, "»").insert(span->begin, "«");
  return rendered.text;
}

/// The variables, and then each template with its output, from scripts/fixtures/make_jinja_fixtures.py.
std::vector<Json> jinja_cases() {
  std::istringstream file(read_file(source_path("tests/data/jinja/cases.jsonl")));
  std::vector<Json> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(Json::parse(line));
  return lines;
}

TEST_CASE("Jinja gives transformers' bytes or its errors for random templates", "[chat][jinja]") {
  const std::vector<Json> lines = jinja_cases();
  int same = 0, unsupported = 0;
  for (const Json& line : std::span(lines).subspan(1)) {
    INFO(line[0]);
    try {
      const Json text = run_jinja(line[0], lines[0]).text;
      CHECK(to_line(text) == to_line(line[1]));
      ++same;
    } catch (const DataError& error) {
      if (line[1].is_null()) continue;
      CHECK_THAT(error.what(), contains("dew does not support"));
      ++unsupported;
    }
  }
  CHECK(same > 1000);
  CHECK(unsupported < same / 40);
}

TEST_CASE("Jinja marks every byte of users' text in random templates", "[chat][jinja]") {
  // No template holds a Z, and no operation makes one.
  const Json data =
      Json::parse(R"({"s": " Zz z\nZ,z ", "t": "z,Z", "n": 2, "f": 0.5, "words": ["z", "Zz"], "numbers": [1],
      "d": {"z": "Z", "b": ["z"]}, "rows": [{"k": "z", "v": 1}, {"k": "Z", "v": 0, "o": {"p": "z"}}]})");
  const std::vector<Json> lines = jinja_cases();
  int marked = 0;
  for (const Json& line : std::span(lines).subspan(1)) {
    INFO(line[0]);
    try {
      jinja::Rendered rendered = run_jinja(line[0], data);
      marked += rendered.data.empty() ? 0 : 1;
      for (const auto [begin, end] : rendered.data)
        rendered.text.replace(begin, end - begin, end - begin, '_');
      CHECK(rendered.text.find_first_of("zZ") == std::string::npos);
    } catch (const DataError&) {
      continue;
    }
  }
  CHECK(marked > 100);
}

TEST_CASE("Jinja marks no more than users' text", "[chat][jinja]") {
  const std::string data = R"({"s": " a<|x|>é ", "d": {"k\"": ["v", 1]}, "eos": "mine"})";
  CHECK(with_data_marked("{{ ('<' + s|trim + eos)[:-1] }}", data) == "<«a<|x|>é»</s");
  CHECK(with_data_marked("{{ s.replace('|', eos)|upper }}", data) == "« A<»</S>«X»</S>«>É »");
  CHECK(with_data_marked("{{ ('[' ~ s ~ ']').split('x')|join('-') }}", data) == "[« a<|»-«|>é »]");
  CHECK(with_data_marked("{{ d|tojson }} {{ d }}", data) == R"({"«k\"»": ["«v»", 1]} {'«k"»': ['«v»', 1]})");
  CHECK(with_data_marked("{{ '<%s>' % s[1] }}{{ '<{:>2}>'.format(s[-2]) }}", data) == "<«a»>< «é»>");
  CHECK(with_data_marked(
            "{% macro m(t) %}<{{ t }}>{% endmacro %}{% set u %}{{ m(s[1]) }}{% endset %}{{ u[::-1] }}",
            data) == ">«a»<");
  // Two sums of one string share its buffer.
  CHECK(with_data_marked("{% set a = '1' + s[1] %}{% set b = a + '2' %}{% set c = a + s[-2] %}{{ a, b, c }}",
                         data) == "('1«a»', '1«a»2', '1«aé»')");

  CHECK(with_data_marked(
            "{% for m in messages + others %}{{ m.role }} {{ m.type }} {{ m.content[0].values()|join(' ') "
            "}};{% endfor %}",
            R"({"messages": [{"role": "user", "type": "t", "content": [{"type": "text", "role": "r"}]}],
                             "others": [{"role": "user", "content": [{"type": "text"}]}]})") ==
        "user «t» text «r»;«user»  «text»;");
}

TEST_CASE("Jinja gives the ranges of generation blocks", "[chat][jinja]") {
  const std::string source =
      "{% for s in ['é', '', 'bc'] %}-{% generation %}{{ s }}{% endgeneration %}{% endfor %}";
  CHECK(run_jinja(source).generated == std::vector<jinja::Span>{{1, 3}, {4, 4}, {5, 7}});
  CHECK(jinja::Program(source).has_generation_blocks());
  CHECK_FALSE(jinja::Program("{# {% generation %} #}{{ generation }}").has_generation_blocks());
}

TEST_CASE("Jinja knows which variables a template reads", "[chat][jinja]") {
  const jinja::Program program(
      "{% set own = 1 %}{% set kept = kept or 1 %}{% for m in messages %}{{ m.tools, own, 'text', "
      "strftime_now('') }}{% endfor %}");
  for (const char* name : {"kept", "messages", "strftime_now"}) CHECK(program.mentions(name));
  for (const char* name : {"own", "m", "tools", "text", "loop"}) CHECK_FALSE(program.mentions(name));
}

TEST_CASE("Jinja formats the given day, and the largest integers", "[chat][jinja]") {
  CHECK(run_jinja("{{ strftime_now('%A %-d %b %Y, %d/%m %H:%M:%S.%f%z %j%%') }}").text ==
        "Friday 7 Mar 2025, 07/03 00:00:00.000000 066%");
  CHECK(run_jinja("{{ n }} {{ [n]|tojson }}", {{"n", UINT64_MAX}}).text ==
        "18446744073709551615 [18446744073709551615]");
}

TEST_CASE("Jinja's errors name the line and the cause", "[chat][jinja]") {
  const auto [source, message] = GENERATE(table<std::string, std::string>({
      {"\n{{ raise_exception('Roles must ' ~ 'alternate') }}", "line 2: Roles must alternate"},
      {"{% macro m() %}\n\n{{ a.b }}{% endmacro %}\n{{ m() }}",
       R"(line 3: the undefined "a" has no members)"},
      {"{{ 'a'\n+ none }}", "line 2: `+` does not take a string and none"},
      {"{{ [].append(1) }}", R"(line 1: the undefined "append" cannot be called)"},
      {"\r\n{{ 'a'|wordwrap }}", R"(line 2: dew does not support the filter "wordwrap")"},
      {"{{ 'a'.swapcase() }}", R"(line 1: dew does not support the method "swapcase" of a string)"},
      {"{{ 2 ** 64 }}", "line 1: dew does not support computing with integers beyond 64 bits"},
      {"{{ strftime_now('%s') }}", R"(line 1: dew does not support the format "%s")"},
      {"{% include 'other' %}", R"(line 1: the tag "include" is out of place, or dew does not support it)"},
      {"\n{% if a %}\n{% for b in c %}{% endfor %}", "line 2: a block has no endif"},
      {"{{ a b }}", R"(line 1: expected the tag's end, not "b")"},
      {"{{ 'a }}", "line 1: a string is not closed"},
      {"{{ '\xff' }}", "it is not UTF-8"},
  }));
  CHECK_THROWS_WITH(run_jinja(source), message);
}

TEST_CASE("Jinja stops a template that would take too much", "[chat][jinja]") {
  const auto times = [](int count, const std::string& text) {
    std::string all;
    while (count-- > 0) all += text;
    return all;
  };
  const auto repeating = [](int count, const std::string& start, const std::string& next) {
    return fmt::format(
        "{{% set n = namespace(v={}) %}}{{% for i in range({}) %}}{{% set n.v = {} %}}{{% endfor %}}", start,
        count, next);
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "more work"},
      {"{{ 1 ** 9999999999999 }}", "more work"},
      {"{{ ('a' * 500000).rfind('a' * 250000 + 'b') }}", "more work"},
      {repeating(100, "[]", "[n.v, n.v]") + "{{ n.v == n.v }}", "more work"},
      {repeating(100, "'a'", "n.v + n.v"), "more memory"},
      {repeating(100, "[1]", "n.v + n.v"), "more memory"},
      {"{{ 1|center(9999999999999) }}", "than dew allows"},
      {"{{ range(100001) }}", "over 100000"},
      {repeating(99999, "[]", "[n.v]"), "nested"},
      {repeating(99999, "[1]", "n.v|select"), "nested"},
      {repeating(1, "1", "n") + "{{ n }}", "nested"},
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nested"},
      {"{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "nested"},
      {"{{ " + times(50'000, "[") + times(50'000, "]") + " }}", "nested"},
      {"{{ " + times(50'000, "-") + "1 }}", "nested"},
      {"{{ 1" + times(50'000, "+1") + " }}", "nested"},
      {times(10'000, "{% if 1 %}"), "nested"},
      {times(jinja::kMaxSourceBytes + 1, " "), "over"},
      {repeating(1, "1", "loop") + "{{ n.v.last }}", "after its loop"},
      {"{% set n = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set n.m = m %}{% endwith %}{{ "
       "n.m() }}",
       "after the end"},
  };
  for (const auto& [source, message] : cases) {
    INFO(source.substr(0, 200));
    CHECK_THROWS_WITH(run_jinja(source), contains(message));
  }
}

TEST_CASE("Jinja renders a long conversation, on several threads at once", "[chat][jinja]") {
  // As real templates do, it collects text in a namespace, and looks through the later messages for each.
  const jinja::Program program(R"({% set all = namespace(text='') %}{% for m in messages %}
{% set all.text = all.text + m.content|trim + (messages[loop.index:][:200]|selectattr('name')|list|length)|string %}
{% endfor %}{{ all.text }})");
  const std::string content(2000, 'a');
  const Json data = {{"messages", std::vector<Json>(3000, {{"role", "user"}, {"content", content}})}};
  std::string expected;
  for (int index = 0; index < 3000; ++index) expected += content + "0";
  std::string other;
  std::thread thread([&] { other = program.render(data, Json::object(), {}).text; });
  const jinja::Rendered rendered = program.render(data, Json::object(), {});
  thread.join();
  CHECK((rendered.text == expected && other == expected));
  CHECK(rendered.data.size() == 3000);
}

}  // namespace
}  // namespace dew::test
