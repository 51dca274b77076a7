#pragma once

#include <map>

#include "constraint/json/term.h"

namespace dew::grammar {

/// oneOf is enforced as anyOf, which is right only where no value can match two branches. This proves that.
class OneOfChecker {
 public:
  explicit OneOfChecker(Budget& budget) : budget_(budget) {}

  /// Throws a SchemaError unless the values of `term` fail every branch that it did not pick.
  void check(const Term& term);

 private:
  /// False only where no validator accepts any value.
  bool may_match(const Conjunction& schemas);
  bool may_match(const Term& term);
  bool may_match_string(const Term& term);
  bool may_match_array(const Term& term);
  bool may_match_object(const Term& term);

  Budget& budget_;
  std::map<Conjunction, bool> known_;
  int depth_ = 0;
};

}  // namespace dew::grammar
