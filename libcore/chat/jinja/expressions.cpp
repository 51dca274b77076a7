#include <algorithm>

#include "base/error.h"
#include "base/printable.h"
#include "chat/jinja/access.h"
#include "chat/jinja/interpreter.h"
#include "chat/jinja/loop.h"

namespace dew::jinja {

Value Interpreter::evaluate(const Expression& expression) {
  const Recursion recursion;
  const std::vector<Expression>& operands = expression.operands;
  line_ = expression.line;
  using enum Expression::Kind;
  switch (expression.kind) {
    case constant: return expression.constant;
    case string: return Text(expression.text);
    case block_text: return block_text_;
    case Expression::Kind::variable: {
      const Value& value = this->variable(expression.slot);
      if (value.is_undefined() && value.as<Undefined>()->name.empty()) return Undefined{expression.text};
      return value;
    }
    case list:
    case tuple:
    case dict: return evaluate_collection(expression);
    case attribute: return attribute_of(evaluate(operands[0]), Text(expression.text));
    case item:
    case slice: return evaluate_subscript(expression);
    case call: return evaluate_call(expression);
    case filter:
    case test: return evaluate_builtin(expression);
    case sign: return with_sign(expression.operators[0], evaluate(operands[0]));
    case negation: return !evaluate(operands[0]).is_truthy();
    case arithmetic: return evaluate_arithmetic(expression);
    case comparison: return evaluate_comparison(expression);
    case both:
    case either:
      if (Value left = evaluate(operands[0]); left.is_truthy() == (expression.kind == either)) return left;
      return evaluate(operands[1]);
    case choice:
      if (evaluate(operands[1]).is_truthy()) return evaluate(operands[0]);
      return operands.size() > 2 ? evaluate(operands[2]) : Value();
    case keyword:
    case spread:
    case spread_keywords: break;
  }
  return evaluate(operands[0]);
}

Value Interpreter::evaluate_collection(const Expression& expression) {
  const std::vector<Expression>& operands = expression.operands;
  if (expression.kind == Expression::Kind::dict) {
    Dict dict;
    for (size_t index = 0; index < operands.size(); index += 2) {
      Value key = evaluate(operands[index]);
      dict.set(std::move(key), evaluate(operands[index + 1]));
    }
    return shared_dict(std::move(dict));
  }
  ListBuilder list;
  list.reserve(operands.size());
  for (const Expression& operand : operands) list.add(evaluate(operand));
  return list.finish(expression.kind == Expression::Kind::tuple ? List::Type::tuple : List::Type::list);
}

Value Interpreter::evaluate_subscript(const Expression& expression) {
  const Value object = evaluate(expression.operands[0]), first = evaluate(expression.operands[1]);
  if (expression.kind == Expression::Kind::item) return item_of(object, first);
  const Value stop = evaluate(expression.operands[2]);
  return slice_of(object, first, stop, evaluate(expression.operands[3]));
}

Value Interpreter::evaluate_arithmetic(const Expression& expression) {
  const Value left = evaluate(expression.operands[0]), right = evaluate(expression.operands[1]);
  line_ = expression.line;
  return compute(left, expression.operators[0], right);
}

Value Interpreter::evaluate_comparison(const Expression& expression) {
  Value left = evaluate(expression.operands[0]);
  for (size_t index = 0; index < expression.operators.size(); ++index) {
    Value right = evaluate(expression.operands[index + 1]);
    if (!compare(left, expression.operators[index], right)) return false;
    left = std::move(right);
  }
  return true;
}

Value Interpreter::evaluate_builtin(const Expression& expression) {
  if (expression.builtin == nullptr)
    unsupported((expression.kind == Expression::Kind::filter ? "the filter " : "the test ") +
                shown(expression.text));
  const Value subject = evaluate(expression.operands[0]);
  return expression.builtin(subject, evaluate_arguments(expression, expression.text));
}

Arguments Interpreter::evaluate_arguments(const Expression& call, std::string_view callee) {
  Arguments arguments;
  arguments.callee = callee;
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    Value value = evaluate(argument);
    if (argument.kind == Expression::Kind::keyword) {
      arguments.add(Text(argument.text), std::move(value));
    } else if (argument.kind == Expression::Kind::spread_keywords) {
      if (value.dict() == nullptr) refuse_value(value, "follows ** but is no dict");
      for (const auto& [name, member] : value.dict()->members()) arguments.add(name.to_text(), member);
    } else if (argument.kind == Expression::Kind::spread) {
      for (Iterator iterator(value); auto element = iterator.next();) arguments.add(*element);
    } else {
      arguments.add(std::move(value));
    }
  }
  line_ = call.line;
  return arguments;
}

Value Interpreter::evaluate_call(const Expression& expression, const Statement* caller) {
  const Recursion recursion;
  const Value callee = evaluate(expression.operands[0]);
  Arguments arguments = evaluate_arguments(expression, expression.operands[0].text);
  if (caller != nullptr) arguments.add(Text("caller"), macro_here(*caller));
  if (const auto* method = callee.shared<const Method>()) return call_method(*method, arguments);
  if (const auto* macro = callee.as<Macro>()) return call_macro(*macro, arguments);
  if (const auto* function = callee.as<Global>()) return globals_.call(*function, arguments);
  const Loop* loop = callee.shared<Loop>();
  if (loop == nullptr || !loop->recurse) refuse_value(callee, "cannot be called");
  return loop->recurse(arguments.bind({{"iterable"}})[0]);
}

Text Interpreter::call_macro(const Macro& macro, const Arguments& arguments) {
  if (macro.frame >= frames_.size() || frames_[macro.frame].serial != macro.frame_serial)
    unsupported("calling a macro after the end of the block that defines it");
  const int line = line_;
  const Entry entry(*this, macro.definition->scope, macro.frame);
  bind_parameters(*macro.definition, arguments);
  Text text = capture([&] { execute(macro.definition->scope.body); });
  line_ = line;
  return text;
}

void Interpreter::bind_parameters(const Statement& macro, const Arguments& arguments) {
  const std::vector<Expression>& parameters = macro.targets;
  ListBuilder varargs;
  for (size_t index = 0; index < arguments.positional.size(); ++index) {
    if (index < parameters.size()) {
      variable(parameters[index].slot) = arguments.positional[index];
    } else if (macro.extras.varargs) {
      varargs.add(arguments.positional[index]);
    } else {
      throw DataError("{} is given too many arguments", shown(arguments.callee));
    }
  }
  const auto named = std::span(parameters).subspan(std::min(parameters.size(), arguments.positional.size()));
  Dict kwargs;
  for (const auto& [key, value] : arguments.keywords.members()) {
    const std::string_view name = key.text()->view();
    charge(named.size());
    if (const auto parameter = std::ranges::find(named, name, &Expression::text); parameter != named.end()) {
      variable(parameter->slot) = value;
    } else if (name == "caller" && macro.extras.caller) {
      variable(*macro.extras.caller) = value;
    } else if (macro.extras.kwargs) {
      kwargs.add(key, value);
    } else {
      throw DataError("{} takes no argument {} here", shown(arguments.callee), shown(name));
    }
  }
  if (macro.extras.varargs) variable(*macro.extras.varargs) = varargs.finish(List::Type::tuple);
  if (macro.extras.kwargs) variable(*macro.extras.kwargs) = shared_dict(std::move(kwargs));

  const size_t first_default = parameters.size() - macro.defaults.size();
  for (size_t index = std::max(first_default, arguments.positional.size()); index < parameters.size();
       ++index) {
    if (arguments.keywords.find(std::string_view(parameters[index].text)) == nullptr)
      assign(parameters[index], evaluate(macro.defaults[index - first_default]));
  }
}

}  // namespace dew::jinja
