#include "chat/jinja/program.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <span>

#include "base/error.h"
#include "base/printable.h"
#include "chat/jinja/expression.h"
#include "chat/jinja/lexer.h"
#include "chat/jinja/values.h"

namespace dew::jinja {
namespace {

using Tags = std::span<const Tag>;

constexpr int kMaxBlockNesting = 32;

std::string_view keyword_of(const Tag& tag) {
  return tag.is_statement ? std::string_view(tag.tokens.front().text) : "";
}

bool opens_block(const Tag& tag) {
  constexpr auto kBlocks = std::to_array<std::string_view>({"if", "for", "macro", "generation", "filter"});
  if (keyword_of(tag) == "set") return std::ranges::count(tag.tokens, "=", &Token::text) == 0;
  return std::ranges::count(kBlocks, keyword_of(tag)) > 0;
}

class Renderer {
 public:
  explicit Renderer(const Json& variables) { context_.scopes.push_back(variables); }

  void run(Tags tags, int depth) {
    if (depth > kMaxBlockNesting) throw DataError("its blocks are nested more deeply than dew allows");
    while (!tags.empty()) {
      const Tag& tag = take(tags);
      const std::string_view keyword = keyword_of(tag);
      if (!tag.is_statement) {
        output += text_of(Evaluator(tag.tokens, context_).value());
      } else if (keyword == "if") {
        branch(tag, tags, depth + 1);
      } else if (keyword == "for") {
        loop(tag, tags, depth + 1);
      } else if (keyword == "set") {
        assign(tag);
      } else if (keyword == "macro") {  // skipped: only calling it is an error
        take_body(tags);
        take(tags);
      } else if (keyword != "generation" && keyword != "endgeneration") {  // these only mark a reply
        throw DataError("it has a {} tag where dew reads none", shown(keyword));
      }
    }
  }

  std::string output;

 private:
  const Tag& take(Tags& tags) {
    if (tags.empty()) throw DataError("a block is not closed");
    const Tag& tag = tags.front();
    tags = tags.subspan(1);
    context_.work += std::ssize(tag.tokens);
    context_.charge(nullptr);
    return tag;
  }

  /// The tags before the one that ends or divides the open block.
  Tags take_body(Tags& tags) {
    const Tags all = tags;
    for (int64_t open = 0; !tags.empty();) {
      const std::string_view keyword = keyword_of(tags.front());
      const bool ends = keyword.starts_with("end");
      if (open == 0 && (ends || keyword == "else" || keyword == "elif")) break;
      open += (opens_block(take(tags)) ? 1 : 0) - (ends ? 1 : 0);
    }
    return all.first(all.size() - tags.size());
  }

  Evaluator after_keyword(const Tag& tag) { return {std::span(tag.tokens).subspan(1), context_}; }

  void branch(const Tag& opening, Tags& tags, int depth) {
    bool is_taken = false;
    for (const Tag* tag = &opening; !keyword_of(*tag).starts_with("end"); tag = &take(tags)) {
      const Tags body = take_body(tags);
      if (is_taken) continue;
      is_taken = keyword_of(*tag) == "else" || is_truthy(after_keyword(*tag).value());
      if (is_taken) run(body, depth);
    }
  }

  void loop(const Tag& opening, Tags& tags, int depth) {
    Evaluator reader = after_keyword(opening);
    const std::string name = reader.take_name();
    reader.expect("in");
    const Tags body = take_body(tags);
    if (keyword_of(take(tags)) != "endfor") throw DataError("a loop has an else, or no endfor");
    if (std::ranges::count(opening.tokens, "if", &Token::text) > 0) throw DataError("a loop has an if");
    const Json elements = elements_of(reader.value());
    for (size_t index = 0; index < elements.size(); ++index) {
      Json& scope = context_.scopes.emplace_back(Json::object());
      scope[name] = elements[index];
      scope["loop"] = {{"index0", index},
                       {"index", index + 1},
                       {"first", index == 0},
                       {"last", index + 1 == elements.size()},
                       {"length", elements.size()}};
      context_.charge(scope);
      run(body, depth);
      context_.scopes.pop_back();
    }
  }

  void assign(const Tag& tag) {
    Evaluator reader = after_keyword(tag);
    const std::string name = reader.take_name();
    const std::string member = reader.accept(".") ? reader.take_name() : "";
    reader.expect("=");
    Json value = reader.value();
    Json* owner = member.empty() ? &context_.scopes.back() : context_.find(name);
    if (owner == nullptr || !owner->is_object()) throw DataError("{} is no namespace", shown(name));
    (*owner)[member.empty() ? name : member] = std::move(value);
  }

  Context context_;
};

}  // namespace

struct Syntax {
  std::vector<Tag> tags;
};

Program::Program(std::string_view source) : syntax_(std::make_shared<Syntax>(Syntax{read_tags(source)})) {}

Rendered Program::render(const Json& data, const Json& trusted, std::chrono::sys_days) const {
  Json variables = data;
  variables.update(trusted);
  Renderer renderer(variables);
  renderer.run(syntax_->tags, 0);
  return {renderer.output, {}, {}};
}

bool Program::has_generation_blocks() const {
  return mentions("endgeneration");
}

bool Program::mentions(std::string_view name) const {
  return std::ranges::any_of(
      syntax_->tags, [&](const Tag& tag) { return std::ranges::count(tag.tokens, name, &Token::text) > 0; });
}

}  // namespace dew::jinja
