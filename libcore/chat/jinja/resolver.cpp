#include "chat/jinja/resolver.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/printable.h"
#include "chat/jinja/lexer.h"

namespace dew::jinja {
namespace {

/// The names of one scope. All of its own are declared before any is bound, or any inner scope is opened.
class ScopeNames {
 public:
  /// For the frame around the root, which holds the inputs.
  explicit ScopeNames(Syntax& syntax) : syntax_(syntax) {}
  ScopeNames(ScopeNames& outer, Scope& scope) : syntax_(outer.syntax_), outer_(&outer), scope_(&scope) {}

  void resolve() {
    declare(scope_->body, /*is_conditional=*/false);
    bind(scope_->body);
  }

 private:
  using Type = Statement::Kind;

  struct Variable {
    uint32_t index;
    bool is_read = false;
  };

  bool is_mentioned(const std::string& name) const {
    return mentioned_.contains(name) || (outer_ != nullptr && outer_->is_mentioned(name));
  }

  Slot find(const std::string& name) {
    if (outer_ == nullptr) return {0, syntax_.inputs.emplace(name, syntax_.inputs.size()).first->second};
    if (const auto found = variables_.find(name); found != variables_.end()) {
      found->second.is_read = true;
      return {0, found->second.index};
    }
    const Slot slot = outer_->find(name);
    return {slot.hops + 1, slot.index};
  }

  void add_variable(const std::string& name, bool copies_outer) {
    if (variables_.contains(name)) return;
    scope_->sources.push_back(copies_outer ? std::optional(find(name)) : std::nullopt);
    variables_.emplace(name, Variable{static_cast<uint32_t>(variables_.size())});
    mentioned_.insert(name);
  }

  void declare_reads(const Expression& expression) {
    if (expression.kind == Expression::Kind::variable) mentioned_.insert(expression.text);
    for (const Expression& operand : expression.operands) declare_reads(operand);
  }

  void declare_writes(const Expression& target, bool is_conditional) {
    if (target.kind == Expression::Kind::attribute) return declare_reads(target);
    if (target.kind == Expression::Kind::variable)
      add_variable(target.text, is_conditional || is_mentioned(target.text));
    for (const Expression& part : target.operands) declare_writes(part, is_conditional);
  }

  void declare_parameters(const Expression& target) {
    if (target.kind == Expression::Kind::variable) add_variable(target.text, /*copies_outer=*/false);
    for (const Expression& part : target.operands) declare_parameters(part);
  }

  void declare(const Statements& statements, bool is_conditional) {
    for (const Statement& statement : statements) {
      for (const Branch& branch : statement.branches) {
        declare_reads(branch.condition);
        declare(branch.body, /*is_conditional=*/true);
      }
      if (statement.kind == Type::macro) {
        declare_writes(statement.values[0], is_conditional);
      } else if (statement.kind == Type::loop) {
        declare_reads(statement.values[0]);
      } else if (statement.kind != Type::capture) {
        for (const Expression& value : statement.values) declare_reads(value);
      }
      if (statement.kind == Type::assignment || statement.kind == Type::capture)
        declare_writes(statement.targets[0], is_conditional);
    }
  }

  void bind(Expression& expression) {
    if (expression.kind == Expression::Kind::variable) expression.slot = find(expression.text);
    bind(expression.operands);
  }

  void bind(std::vector<Expression>& expressions) {
    for (Expression& expression : expressions) bind(expression);
  }

  void bind(Statements& statements) {
    for (Statement& statement : statements) {
      for (Branch& branch : statement.branches) {
        bind(branch.condition);
        bind(branch.body);
      }
      switch (statement.kind) {
        case Type::loop: bind_loop(statement); break;
        case Type::macro:
        case Type::call: bind_macro(statement); break;
        case Type::capture:
        case Type::filter:
        case Type::with:
        case Type::generation: bind_block(statement); break;
        default: bind(statement.targets), bind(statement.values);
      }
    }
  }

  void bind_block(Statement& block) {
    ScopeNames inner(*this, block.scope);
    const bool is_with = block.kind == Type::with;
    if (is_with) {
      for (const Expression& target : block.targets) inner.declare_parameters(target);
    }
    inner.resolve();
    (is_with ? inner : *this).bind(block.targets);
    (is_with ? *this : inner).bind(block.values);
  }

  void bind_loop(Statement& loop) {
    bind(loop.values[0]);
    ScopeNames body(*this, loop.scope);
    body.add_variable("loop", /*copies_outer=*/false);
    body.declare_parameters(loop.targets[0]);
    body.bind(loop.targets);
    if (body.variables_.at("loop").is_read) refuse_line(loop.line, "a loop cannot assign to `loop`");
    body.resolve();
    ScopeNames(*this, loop.else_scope).resolve();
    if (!loop.tested_target) return;
    ScopeNames test(*this, loop.test_scope);
    test.declare_parameters(*loop.tested_target);
    test.bind(*loop.tested_target);
    test.bind(loop.values[1]);
  }

  void bind_macro(Statement& macro) {
    bind(macro.values);
    ScopeNames body(*this, macro.scope);
    for (const Expression& parameter : macro.targets) {
      if (body.variables_.contains(parameter.text))
        refuse_line(macro.line, fmt::format("the parameter {} is named twice", shown(parameter.text)));
      body.declare_parameters(parameter);
    }
    for (const char* name : {"caller", "varargs", "kwargs"}) body.add_variable(name, /*copies_outer=*/false);
    for (const Expression& fallback : macro.defaults) body.declare_reads(fallback);
    body.resolve();
    const auto extra = [&](const std::string& name) -> std::optional<Slot> {
      const Variable& variable = body.variables_.at(name);
      if (!variable.is_read || variable.index < macro.targets.size()) return std::nullopt;
      return Slot{0, variable.index};
    };
    macro.extras = {extra("caller"), extra("varargs"), extra("kwargs")};
    body.bind(macro.targets);
    body.bind(macro.defaults);
  }

  Syntax& syntax_;
  ScopeNames* outer_ = nullptr;
  Scope* scope_ = nullptr;
  std::map<std::string, Variable> variables_;
  std::set<std::string> mentioned_;  // by this scope's own statements
};

}  // namespace

void resolve_variables(Syntax& syntax) {
  ScopeNames inputs(syntax);
  ScopeNames(inputs, syntax.root).resolve();
}

}  // namespace dew::jinja
