#include "chat/jinja/parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/printable.h"
#include "chat/jinja/expression_parser.h"

namespace dew::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : parser_(tokenize(source)) {}

  Syntax parse() {
    syntax_.root.body = statements({});
    return std::move(syntax_);
  }

 private:
  using Type = Statement::Kind;
  using Keywords = std::initializer_list<std::string_view>;

  /// Stops before one of `ends`, having taken the opening of its tag, or else at the end of the template.
  Statements statements(Keywords ends) {
    const ExpressionParser::Level level(parser_);
    Statements read;
    while (parser_.peek().kind != Token::Kind::end) {
      const Token& token = parser_.take();
      if (token.kind == Token::Kind::block_begin &&
          std::ranges::any_of(ends, [&](std::string_view end) { return parser_.is_at(end); })) {
        break;
      }
      Statement& statement = read.emplace_back();
      statement.line = token.line;
      if (token.kind == Token::Kind::text) {
        statement.text = token.text;
      } else if (token.kind == Token::Kind::output_begin) {
        statement.kind = Type::output;
        statement.values.push_back(parser_.expressions());
        parser_.expect(Token::Kind::output_end, "the tag's end");
      } else {
        read_block(statement);
        parser_.expect(Token::Kind::block_end, "the tag's end");
      }
    }
    return read;
  }

  /// The rest of a block's opening tag, and its statements up to one of `ends`.
  Statements body(const Statement& block, Keywords ends) {
    parser_.accept(":");
    parser_.expect(Token::Kind::block_end, "the tag's end");
    Statements read = statements(ends);
    if (parser_.peek().kind == Token::Kind::end)
      refuse_line(block.line, fmt::format("a block has no {}", ends.end()[-1]));
    return read;
  }

  void read_scope(Statement& block, std::string_view end) {
    block.scope.body = body(block, {end});
    parser_.take();
  }

  /// Jinja makes a function of it, so `break` cannot reach a loop outside.
  void read_function(Statement& block, std::string_view end) {
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    read_scope(block, end);
    is_in_loop_ = was_in_loop;
  }

  void read_block(Statement& block) {
    const std::string keyword = parser_.expect(Token::Kind::name, "a tag's name").text;
    if (keyword == "if") {
      read_condition(block);
    } else if (keyword == "for") {
      read_loop(block);
    } else if (keyword == "set") {
      read_assignment(block);
    } else if (keyword == "with") {
      read_with(block);
    } else if (keyword == "filter") {
      block.kind = Type::filter;
      block.values.push_back(filters(parser_.filter(parser_.node(Expression::Kind::block_text))));
      read_scope(block, "endfilter");
    } else if (keyword == "macro") {
      block.kind = Type::macro;
      block.values.push_back(parser_.variable());
      read_parameters(block);
      read_function(block, "endmacro");
    } else if (keyword == "call") {
      block.kind = Type::call;
      if (parser_.is_at("(")) read_parameters(block);
      block.values.push_back(parser_.expression());
      if (block.values[0].kind != Expression::Kind::call)
        refuse_line(block.line, "a call block calls nothing");
      read_function(block, "endcall");
    } else if (keyword == "generation") {
      block.kind = Type::generation;
      syntax_.has_generation_blocks = true;
      read_function(block, "endgeneration");
    } else if ((keyword == "break" || keyword == "continue") && is_in_loop_) {
      block.kind = keyword == "break" ? Type::break_loop : Type::continue_loop;
    } else {
      refuse_line(block.line,
                  fmt::format("the tag {} is out of place, or dew does not support it", shown(keyword)));
    }
  }

  void read_condition(Statement& block) {
    block.kind = Type::condition;
    do {
      Expression condition = parser_.expressions(/*allows_choice=*/false);
      block.branches.push_back({std::move(condition), body(block, {"elif", "else", "endif"})});
    } while (parser_.accept("elif"));
    if (parser_.accept("else")) {
      Expression always = parser_.node(Expression::Kind::constant);
      always.constant = true;
      block.branches.push_back({std::move(always), body(block, {"endif"})});
    }
    parser_.take();
  }

  void read_loop(Statement& block) {
    block.kind = Type::loop;
    block.targets.push_back(parser_.target());
    parser_.expect("in");
    block.values.push_back(parser_.expressions(/*allows_choice=*/false));
    if (parser_.accept("if")) {
      block.values.push_back(parser_.expression());
      block.tested_target = block.targets[0];
    }
    block.is_recursive = parser_.accept("recursive");
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    block.scope.body = body(block, {"else", "endfor"});
    is_in_loop_ = was_in_loop && !block.is_recursive;
    if (parser_.accept("else")) block.else_scope.body = body(block, {"endfor"});
    is_in_loop_ = was_in_loop;
    parser_.take();
  }

  void read_assignment(Statement& block) {
    block.targets.push_back(parser_.target(/*allows_namespace=*/true));
    if (parser_.accept("=")) {
      block.kind = Type::assignment;
      block.values.push_back(parser_.expressions());
    } else {
      block.kind = Type::capture;
      block.values.push_back(filters(parser_.node(Expression::Kind::block_text)));
      read_scope(block, "endset");
    }
  }

  void read_with(Statement& block) {
    block.kind = Type::with;
    while (parser_.peek().kind != Token::Kind::block_end) {
      if (!block.targets.empty()) parser_.expect(",");
      block.targets.push_back(parser_.target());
      parser_.expect("=");
      block.values.push_back(parser_.expression());
    }
    read_scope(block, "endwith");
  }

  void read_parameters(Statement& block) {
    parser_.expect("(");
    while (!parser_.accept(")")) {
      if (!block.targets.empty()) parser_.expect(",");
      block.targets.push_back(parser_.variable());
      if (parser_.accept("=")) {
        block.defaults.push_back(parser_.expression());
      } else if (!block.defaults.empty()) {
        parser_.refuse_token("a default, as the parameter before has one");
      }
    }
  }

  Expression filters(Expression subject) {
    while (parser_.accept("|")) subject = parser_.filter(std::move(subject));
    return subject;
  }

  ExpressionParser parser_;
  Syntax syntax_;
  bool is_in_loop_ = false;
};

}  // namespace

Syntax parse_template(std::string_view source) {
  return StatementParser(source).parse();
}

}  // namespace dew::jinja
