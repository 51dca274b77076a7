#pragma once

#include "constraint/budget.h"
#include "constraint/grammar.h"
#include "io/json/json.h"

namespace dew::grammar {

/// Fills the values and containers of an empty grammar. Throws a SchemaError or OverBudget.
void compile_schema(const Json& schema, Grammar& grammar, Budget& budget);

}  // namespace dew::grammar
