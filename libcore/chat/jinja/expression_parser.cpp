#include "chat/jinja/expression_parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/printable.h"

namespace dew::jinja {
namespace {

using Node = Expression::Kind;

// Python's own limits stop Jinja at about the same depths.
constexpr int kMaxSyntaxNesting = 80;
constexpr int kMaxExpressionHeight = 200;

template <class... Operands>
std::vector<Expression> operands_of(Operands... given) {
  std::vector<Expression> operands;
  (operands.push_back(std::move(given)), ...);
  return operands;
}

bool is_target(const Expression& target) {
  return target.kind == Node::variable ||
         (target.kind == Node::tuple && std::ranges::all_of(target.operands, is_target));
}

}  // namespace

const Token& ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::take() {
  return tokens_[std::min(position_++, tokens_.size() - 1)];
}

bool ExpressionParser::is_at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) && token.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!is_at(word)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) refuse_token(shown(word));
}

const Token& ExpressionParser::expect(Token::Kind kind, std::string_view description) {
  if (peek().kind != kind) refuse_token(description);
  return take();
}

void ExpressionParser::refuse_token(std::string_view expected) const {
  const bool ends_tag = peek().kind == Token::Kind::block_end || peek().kind == Token::Kind::output_end;
  refuse_line(peek().line,
              fmt::format("expected {}, not {}", expected, ends_tag ? "the tag's end" : shown(peek().text)));
}

ExpressionParser::Level::Level(ExpressionParser& parser) : parser_(parser) {
  if (++parser.nesting_ > kMaxSyntaxNesting)
    refuse_line(parser.peek().line, "it is nested more deeply than dew allows");
}

Expression ExpressionParser::node(Node kind, std::vector<Expression> operands, std::string text) const {
  Expression made{kind, tokens_[std::min(position_, tokens_.size()) - 1].line, std::move(text),
                  std::move(operands)};
  for (const Expression& operand : made.operands) made.height = std::max(made.height, operand.height + 1);
  if (made.height > kMaxExpressionHeight)
    refuse_line(made.line, "an expression is longer or more deeply nested than dew allows");
  return made;
}

Expression ExpressionParser::expression() {
  const Level level(*this);
  Expression value = disjunction();
  while (accept("if")) {
    std::vector<Expression> operands = operands_of(std::move(value), disjunction());
    if (accept("else")) operands.push_back(expression());
    value = node(Node::choice, std::move(operands));
  }
  return value;
}

bool ExpressionParser::ends_tuple() const {
  return peek().kind == Token::Kind::block_end || peek().kind == Token::Kind::output_end || is_at(")");
}

Expression ExpressionParser::expressions(bool allows_choice) {
  std::vector<Expression> parts;
  do {
    if (!parts.empty() && ends_tuple()) break;
    parts.push_back(allows_choice ? expression() : disjunction());
    if (parts.size() == 1 && !is_at(",")) return std::move(parts[0]);
  } while (accept(","));
  return node(Node::tuple, std::move(parts));
}

Expression ExpressionParser::target(bool allows_namespace) {
  std::vector<Expression> parts;
  do {
    Expression part = primary();
    if (!is_target(part)) refuse_line(part.line, "only variables can be assigned to");
    if (allows_namespace && part.kind == Node::variable && accept("."))
      part = node(Node::attribute, operands_of(std::move(part)), expect(Token::Kind::name, "a name").text);
    if (parts.empty() && !is_at(",")) return part;
    parts.push_back(std::move(part));
  } while (accept(",") && !ends_tuple());
  return node(Node::tuple, std::move(parts));
}

Expression ExpressionParser::variable() {
  return node(Node::variable, {}, expect(Token::Kind::name, "a name").text);
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (accept("or")) left = node(Node::either, operands_of(std::move(left), conjunction()));
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (accept("and")) left = node(Node::both, operands_of(std::move(left), negation()));
  return left;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Level level(*this);
  return node(Node::negation, operands_of(negation()));
}

std::optional<Operator> ExpressionParser::accept_operator(Operators operators) {
  for (const auto& [symbol, operation] : operators) {
    if (accept(symbol)) return operation;
  }
  return std::nullopt;
}

Expression ExpressionParser::comparison() {
  using enum Operator;
  std::vector<Expression> operands = operands_of(sum());
  std::vector<Operator> operators;
  while (true) {
    const bool is_negated = is_at("in", 1) && accept("not");
    const auto found = accept_operator({{"==", equal},
                                        {"!=", not_equal},
                                        {"<", less},
                                        {"<=", less_equal},
                                        {">", greater},
                                        {">=", greater_equal},
                                        {"in", is_negated ? not_in : in}});
    if (!found) break;
    operators.push_back(*found);
    operands.push_back(sum());
  }
  if (operators.empty()) return std::move(operands[0]);
  Expression chain = node(Node::comparison, std::move(operands));
  chain.operators = std::move(operators);
  return chain;
}

Expression ExpressionParser::arithmetic(Operators operators, Parse operand) {
  Expression left = (this->*operand)();
  while (const auto operation = accept_operator(operators)) {
    left = node(Node::arithmetic, operands_of(std::move(left), (this->*operand)()));
    left.operators = {*operation};
  }
  return left;
}

Expression ExpressionParser::sum() {
  return arithmetic({{"+", Operator::add}, {"-", Operator::subtract}}, &ExpressionParser::concatenation);
}

Expression ExpressionParser::concatenation() {
  return arithmetic({{"~", Operator::concatenate}}, &ExpressionParser::product);
}

Expression ExpressionParser::product() {
  using enum Operator;
  return arithmetic({{"*", multiply}, {"/", divide}, {"//", floor_divide}, {"%", modulo}},
                    &ExpressionParser::power);
}

Expression ExpressionParser::power() {
  return arithmetic({{"**", Operator::power}}, &ExpressionParser::filtered);
}

Expression ExpressionParser::filtered() {
  Expression value = signed_operand();
  while (true) {
    if (accept("|")) {
      value = filter(std::move(value));
    } else if (accept("is")) {
      value = test(std::move(value));
    } else if (is_at("(")) {
      value = node(Node::call, with_arguments(std::move(value)));
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::signed_operand() {
  const auto sign = accept_operator({{"-", Operator::subtract}, {"+", Operator::add}});
  if (!sign) return postfix(primary());
  const Level level(*this);
  Expression value = node(Node::sign, operands_of(signed_operand()));
  value.operators = {*sign};
  return value;
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (accept(".")) {
      object = peek().kind == Token::Kind::integer
                   ? node(Node::item, operands_of(std::move(object), number()))
                   : node(Node::attribute, operands_of(std::move(object)),
                          expect(Token::Kind::name, "a name").text);
    } else if (accept("[")) {
      object = subscript(std::move(object));
    } else if (is_at("(")) {
      object = node(Node::call, with_arguments(std::move(object)));
    } else {
      return object;
    }
  }
}

Expression ExpressionParser::primary() {
  if (peek().kind == Token::Kind::integer || peek().kind == Token::Kind::real) return number();
  if (peek().kind == Token::Kind::string) {
    std::string text;
    while (peek().kind == Token::Kind::string) text += take().text;
    return node(Node::string, {}, std::move(text));
  }
  if (accept("[")) return node(Node::list, elements("]", /*has_keys=*/false));
  if (accept("{")) return node(Node::dict, elements("}", /*has_keys=*/true));
  if (accept("(")) {
    Expression inner = is_at(")") ? node(Node::tuple) : expressions();
    expect(")");
    return inner;
  }
  const std::string name = expect(Token::Kind::name, "a value").text;
  if (name == "none" || name == "None") return node(Node::constant);
  if (name != "true" && name != "True" && name != "false" && name != "False")
    return node(Node::variable, {}, name);
  Expression boolean = node(Node::constant);
  boolean.constant = name == "true" || name == "True";
  return boolean;
}

Expression ExpressionParser::number() {
  const Token& token = take();
  Expression value = node(Node::constant);
  const char *begin = token.text.data(), *end = begin + token.text.size();
  std::from_chars_result result{};
  if (token.kind == Token::Kind::real) {
    double real = 0;
    result = std::from_chars(begin, end, real);
    value.constant = real;
  } else {
    const int letter = begin[1] | 0x20;
    const int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    int64_t integer = 0;
    result = std::from_chars(base == 10 ? begin : begin + 2, end, integer, base);
    if (base == 10 && *begin == '0' && integer != 0) result.ec = std::errc::invalid_argument;
    value.constant = integer;
  }
  if (result.ec != std::errc() || result.ptr != end)
    refuse_line(token.line, fmt::format("the number {} is malformed or beyond 64 bits", shown(token.text)));
  return value;
}

std::vector<Expression> ExpressionParser::elements(std::string_view closing, bool has_keys) {
  std::vector<Expression> parts;
  while (!is_at(closing)) {
    parts.push_back(expression());
    if (has_keys) {
      expect(":");
      parts.push_back(expression());
    }
    if (!accept(",")) break;
  }
  expect(closing);
  return parts;
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [&] { return is_at(":") || is_at("]") ? node(Node::constant) : expression(); };
  std::vector<Expression> operands = operands_of(std::move(object), is_at(":") ? bound() : expression());
  const bool is_slice = accept(":");
  if (is_slice) {
    operands.push_back(bound());
    operands.push_back(accept(":") ? bound() : node(Node::constant));
  }
  expect("]");
  return node(is_slice ? Node::slice : Node::item, std::move(operands));
}

std::vector<Expression> ExpressionParser::with_arguments(Expression first) {
  std::vector<Expression> operands = operands_of(std::move(first));
  if (!accept("(")) return operands;
  bool has_names = false;
  while (!is_at(")")) {
    if (is_at("*") || is_at("**")) {
      const Node kind = take().text == "*" ? Node::spread : Node::spread_keywords;
      operands.push_back(node(kind, operands_of(expression())));
    } else if (is_at("=", 1)) {
      const std::string name = variable().text;
      has_names = true;
      take();
      operands.push_back(node(Node::keyword, operands_of(expression()), name));
    } else {
      if (has_names) refuse_token("an argument with a name");
      operands.push_back(expression());
    }
    if (!accept(",")) break;
  }
  expect(")");
  return operands;
}

Expression ExpressionParser::filter(Expression subject) {
  const std::string name = expect(Token::Kind::name, "a filter").text;
  Expression call = node(Node::filter, with_arguments(std::move(subject)), name);
  call.builtin = find_filter(name);
  return call;
}

Expression ExpressionParser::test(Expression subject) {
  const bool is_negated = accept("not");
  const std::string name = expect(Token::Kind::name, "a test").text;
  const Token::Kind next = peek().kind;
  const bool has_bare_argument = (next >= Token::Kind::name && next <= Token::Kind::real && !is_at("else") &&
                                  !is_at("or") && !is_at("and")) ||
                                 is_at("[") || is_at("{");
  Expression call = node(Node::test,
                         has_bare_argument ? operands_of(std::move(subject), postfix(primary()))
                                           : with_arguments(std::move(subject)),
                         name);
  call.builtin = find_test(name);
  if (is_negated) return node(Node::negation, operands_of(std::move(call)));
  return call;
}

}  // namespace dew::jinja
