#include <utility>

#include "base/error.h"
#include "chat/jinja/interpreter.h"
#include "chat/jinja/lexer.h"
#include "chat/jinja/loop.h"
#include "chat/jinja/printing.h"

namespace dew::jinja {

Interpreter::Interpreter(std::vector<Value> inputs, std::chrono::sys_days today)
    : globals_(today), values_(std::move(inputs)), frames_{Frame{}} {}

Rendered Interpreter::run(const Syntax& syntax) {
  try {
    const Entry entry(*this, syntax.root, frame());
    execute(syntax.root.body);
  } catch (const DataError& error) {
    refuse_line(line_, error.what());
  }
  const Text text = text_.finish();
  return {std::string(text.view()), text.data_spans(), std::move(generated_)};
}

Interpreter::Entry::Entry(Interpreter& interpreter, const Scope& scope, size_t outer)
    : interpreter_(interpreter) {
  charge(1 + scope.sources.size() / 2);
  memory_.add(2 * scope.sources.size() * sizeof(Value));
  interpreter.frames_.push_back({outer, interpreter.values_.size(), ++interpreter.frames_entered_});
  for (const std::optional<Slot>& source : scope.sources)
    interpreter.values_.push_back(source ? interpreter.variable(*source) : Value());
}

Interpreter::Entry::~Entry() {
  interpreter_.values_.resize(interpreter_.frames_.back().first_value);
  interpreter_.frames_.pop_back();
}

Value& Interpreter::variable(Slot slot) {
  const Frame* owner = &frames_.back();
  for (uint32_t hop = 0; hop < slot.hops; ++hop) owner = &frames_[owner->outer];
  return values_[owner->first_value + slot.index];
}

Text Interpreter::capture(FunctionRef<void()> write) {
  TextBuilder captured;
  TextBuilder* const outer = std::exchange(output_, &captured);
  write();  // an error ends the render, so nothing need be restored then
  output_ = outer;
  return captured.finish();
}

Interpreter::Flow Interpreter::execute(const Statements& statements) {
  for (const Statement& statement : statements) {
    line_ = statement.line;
    if (const Flow flow = execute(statement); flow != Flow::next) return flow;
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::execute(const Statement& statement) {
  const Recursion recursion;
  using enum Statement::Kind;
  switch (statement.kind) {
    case text: output_->append(statement.text); break;
    case output: output_->append(to_str(evaluate(statement.values[0]))); break;
    case assignment: assign(statement.targets[0], evaluate(statement.values[0])); break;
    case macro: assign(statement.values[0], macro_here(statement)); break;
    case call: output_->append(evaluate_call(statement.values[0], &statement).to_text()); break;
    case generation: execute_generation(statement); break;
    case loop: return execute_loop(statement, evaluate(statement.values[0]), frame(), 0);
    case Statement::Kind::capture:
    case filter: return execute_filtered(statement);
    case with: return execute_with(statement);
    case break_loop: return Flow::break_loop;
    case continue_loop: return Flow::continue_loop;
    case condition:
      for (const Branch& branch : statement.branches) {
        if (evaluate(branch.condition).is_truthy()) return execute(branch.body);
      }
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::execute_filtered(const Statement& block) {
  Value filtered;
  {
    const Entry entry(*this, block.scope, frame());
    Flow flow = Flow::next;
    block_text_ = capture([&] { flow = execute(block.scope.body); });
    if (flow != Flow::next) return flow;
    filtered = evaluate(block.values[0]);
  }
  if (block.kind == Statement::Kind::filter) {
    output_->append(filtered.to_text());
  } else {
    assign(block.targets[0], std::move(filtered));
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::execute_with(const Statement& block) {
  ListBuilder builder;
  for (const Expression& value : block.values) builder.add(evaluate(value));
  const List values = builder.finish();
  const Entry entry(*this, block.scope, frame());
  for (size_t index = 0; index < values.size; ++index) assign(block.targets[index], values.elements()[index]);
  return execute(block.scope.body);
}

Interpreter::Flow Interpreter::execute_loop(const Statement& loop, const Value& elements, size_t outer,
                                            int64_t depth) {
  Iterator iterator(elements);
  const auto passes = [&](const Value& element) {
    if (!loop.tested_target) return true;
    const Entry entry(*this, loop.test_scope, outer);
    assign(*loop.tested_target, element);
    return evaluate(loop.values[1]).is_truthy();
  };
  const auto next = [&]() -> std::optional<Value> {
    std::optional<Value> element = iterator.next();
    while (element && !passes(*element)) element = iterator.next();
    return element;
  };
  const auto state = std::make_shared<Loop>(next, depth);
  const std::unique_ptr<Loop, decltype([](Loop* ended) { ended->close(); })> closer(state.get());
  if (loop.is_recursive) {
    state->recurse = [&](const Value& inner) {
      return capture([&] { execute_loop(loop, inner, outer, depth + 1); });
    };
  }

  bool has_finished_one =
      false;  // as in Jinja, an iteration that ends in `break` or `continue` does not count
  while (const Value* element = state->advance()) {
    const Entry entry(*this, loop.scope, outer);
    variable({}) = state;
    line_ = loop.line;
    assign(loop.targets[0], *element);
    const Flow flow = execute(loop.scope.body);
    if (flow == Flow::break_loop) break;
    has_finished_one |= flow == Flow::next;
  }
  if (has_finished_one) return Flow::next;
  const Entry entry(*this, loop.else_scope, outer);
  return execute(loop.else_scope.body);
}

void Interpreter::execute_generation(const Statement& block) {
  // transformers gives wrong positions for these.
  if (output_ != &text_ || is_generating_)
    unsupported("a generation block within a macro, set, filter or generation block");
  generated_memory_.add(2 * sizeof(Span));
  const Entry entry(*this, block.scope, frame());
  const size_t begin = text_.size();
  is_generating_ = true;
  execute(block.scope.body);
  is_generating_ = false;
  generated_.push_back({begin, text_.size()});
}

void Interpreter::assign(const Expression& target, Value value) {
  if (target.kind == Expression::Kind::variable) {
    variable(target.slot) = std::move(value);
  } else if (target.kind == Expression::Kind::attribute) {
    const Value owner = evaluate(target.operands[0]);
    if (owner.as<Namespace>() == nullptr)
      refuse_value(owner, "is no namespace, so its members cannot be set");
    owner.as<Namespace>()->members->set(Text(target.text), std::move(value));
  } else {
    const List parts = to_list(value);
    charge(parts.size);
    if (parts.size != target.operands.size())
      throw DataError("{} values cannot be assigned to {} variables", parts.size, target.operands.size());
    for (size_t index = 0; index < parts.size; ++index)
      assign(target.operands[index], parts.elements()[index]);
  }
}

}  // namespace dew::jinja
