#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "chat/jinja/builtins.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/value.h"

// A parsed template.
namespace dew::jinja {

/// Where a variable is kept: so many frames outwards, at an index.
struct Slot {
  uint32_t hops = 0;
  uint32_t index = 0;
};

struct Expression {
  /// The comments list the operands.
  enum class Kind : uint8_t {
    constant,
    string,
    variable,
    list,
    tuple,
    dict,       // key, value, key, value...
    attribute,  // object
    item,       // object, key
    slice,      // object, start, stop, step
    call,
    filter,
    test,  // callee or subject, then arguments
    keyword,
    spread,
    spread_keywords,  // as arguments: name=value, *list and **dict
    block_text,       // the subject of a block's first filter
    sign,
    negation,
    both,
    either,
    arithmetic,  // left, right
    comparison,  // two or more, with an operator between each pair
    choice,      // value, condition, and perhaps the alternative
  };

  Kind kind = Kind::constant;
  int line = 0;
  std::string text;  // a string, or the name of a variable, attribute, filter, test or keyword
  std::vector<Expression> operands;
  std::vector<Operator> operators;
  Value constant = None{};
  Builtin builtin = nullptr;  // a filter or test, if dew has it
  Slot slot;                  // of a variable
  int height = 1;
};

struct Statement;
using Statements = std::vector<Statement>;

/// Statements with variables of their own.
struct Scope {
  Statements body;
  /// For each variable, where its first value is copied from. Without a source it starts undefined.
  std::vector<std::optional<Slot>> sources;
};

struct Branch {
  Expression condition;
  Statements body;
};

/// What a macro's body takes beside its parameters, by reading these names.
struct MacroExtras {
  std::optional<Slot> caller, varargs, kwargs;
};

/// A target is a variable, a namespace's attribute, or a tuple of targets.
struct Statement {
  enum class Kind : uint8_t {
    text,
    output,      // values
    condition,   // branches
    loop,        // for targets[0] in values[0] if values[1]
    assignment,  // set targets[0] = values[0]
    capture,     // set targets[0] to the scope's text, through the filters values[0]
    filter,      // the scope's text, through the filters values[0]
    with,        // each target = its value
    macro,       // named values[0], with the targets as parameters
    call,        // calls values[0], passing as `caller` a macro with the targets as parameters
    generation,
    break_loop,
    continue_loop,
  };

  Kind kind = Kind::text;
  int line = 0;
  std::string text;
  std::vector<Expression> targets;
  std::vector<Expression> values;
  std::vector<Branch> branches;
  Scope scope;

  // Of a macro or call:
  std::vector<Expression> defaults;  // for the last parameters
  MacroExtras extras;

  // Of a loop. Its scope's first variable is `loop`.
  std::optional<Expression> tested_target;  // targets[0] again, in the test's scope
  Scope test_scope;
  Scope else_scope;
  bool is_recursive = false;
};

struct Syntax {
  Scope root;
  /// Each name that is read where the template may not have set it, with its index in the frame around the
  /// root.
  std::map<std::string, uint32_t, std::less<>> inputs;
  bool has_generation_blocks = false;
};

}  // namespace dew::jinja
