#pragma once

#include "chat/jinja/syntax.h"

namespace dew::jinja {

/// Gives each variable its slot and each scope its sources, and lists the template's inputs.
///
/// As in Jinja, a scope has its own copy of each variable that it sets. The copy starts with the outer value,
/// with one exception: a name that no outer scope mentions, and that is first mentioned by a `set` outside
/// any `if`, starts undefined even where the caller gives such a variable.
void resolve_variables(Syntax& syntax);

}  // namespace dew::jinja
