#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/jinja/lexer.h"
#include "chat/jinja/syntax.h"

namespace dew::jinja {

/// Reads tokens, and parses Jinja's expressions by recursive descent.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(size_t ahead = 0) const;
  const Token& take();
  /// `word` is a name or a symbol.
  bool is_at(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Token& expect(Token::Kind kind, std::string_view description);
  [[noreturn]] void refuse_token(std::string_view expected) const;

  /// Counts one level of nesting while it lives.
  class Level {
   public:
    explicit Level(ExpressionParser& parser);
    Level(const Level&) = delete;
    ~Level() { --parser_.nesting_; }

   private:
    ExpressionParser& parser_;
  };

  Expression expression();
  /// One expression, or a tuple without brackets. Where `allows_choice` is false, an `if` ends it.
  Expression expressions(bool allows_choice = true);
  /// What may be assigned to.
  Expression target(bool allows_namespace = false);
  Expression variable();
  /// A filter's name and arguments.
  Expression filter(Expression subject);
  Expression node(Expression::Kind kind, std::vector<Expression> operands = {}, std::string text = "") const;

 private:
  using Parse = Expression (ExpressionParser::*)();
  using Operators = std::initializer_list<std::pair<std::string_view, Operator>>;

  bool ends_tuple() const;
  std::optional<Operator> accept_operator(Operators operators);
  Expression arithmetic(Operators operators, Parse operand);
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression signed_operand();
  Expression postfix(Expression object);
  Expression primary();
  Expression number();
  Expression subscript(Expression object);
  Expression test(Expression subject);
  std::vector<Expression> with_arguments(Expression first);
  std::vector<Expression> elements(std::string_view closing, bool has_keys);

  std::vector<Token> tokens_;
  size_t position_ = 0;
  int nesting_ = 0;
};

}  // namespace dew::jinja
