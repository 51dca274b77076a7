#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "chat/jinja/globals.h"
#include "chat/jinja/program.h"
#include "chat/jinja/syntax.h"

namespace dew::jinja {

/// One render. statements.cpp runs statements, and expressions.cpp evaluates expressions.
class Interpreter {
 public:
  /// `inputs` has a value for each of the syntax's inputs.
  Interpreter(std::vector<Value> inputs, std::chrono::sys_days today);

  Rendered run(const Syntax& syntax);

 private:
  enum class Flow : uint8_t { next, break_loop, continue_loop };

  struct Frame {
    size_t outer;        // the frame of the enclosing scope
    size_t first_value;  // in values_
    uint64_t serial;
  };

  /// Makes a new frame the current one while it lives.
  class Entry {
   public:
    Entry(Interpreter& interpreter, const Scope& scope, size_t outer);
    Entry(const Entry&) = delete;
    ~Entry();

   private:
    Interpreter& interpreter_;
    Reservation memory_;
  };

  size_t frame() const { return frames_.size() - 1; }
  /// Valid until the next frame is entered.
  Value& variable(Slot slot);

  Flow execute(const Statements& statements);
  Flow execute(const Statement& statement);
  Flow execute_filtered(const Statement& block);
  Flow execute_with(const Statement& block);
  Flow execute_loop(const Statement& loop, const Value& elements, size_t outer, int64_t depth);
  void execute_generation(const Statement& block);
  void assign(const Expression& target, Value value);
  /// What `write` adds to the output, in place of adding it.
  Text capture(FunctionRef<void()> write);

  Value evaluate(const Expression& expression);
  Value evaluate_collection(const Expression& expression);
  Value evaluate_subscript(const Expression& expression);
  Value evaluate_arithmetic(const Expression& expression);
  Value evaluate_comparison(const Expression& expression);
  Value evaluate_builtin(const Expression& expression);
  Value evaluate_call(const Expression& expression, const Statement* caller = nullptr);
  Arguments evaluate_arguments(const Expression& call, std::string_view callee);
  Macro macro_here(const Statement& definition) const {
    return {&definition, frame(), frames_.back().serial};
  }
  Text call_macro(const Macro& macro, const Arguments& arguments);
  void bind_parameters(const Statement& macro, const Arguments& arguments);

  Globals globals_;
  std::vector<Value> values_;
  std::vector<Frame> frames_;
  uint64_t frames_entered_ = 0;
  TextBuilder text_;
  TextBuilder* output_ = &text_;
  std::vector<Span> generated_;
  Reservation generated_memory_;
  bool is_generating_ = false;
  Text block_text_;
  int line_ = 0;
};

}  // namespace dew::jinja
