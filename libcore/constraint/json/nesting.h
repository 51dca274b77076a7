#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "constraint/grammar.h"

namespace dew::grammar {

/// The innermost open array or object of a document, or the document itself. JSON's syntax needs no guesses,
/// so all the forms that it may still have share one stack, and a recursive anyOf cannot multiply them.
/// It is immutable: each change returns a new one.
class Nesting : public std::enable_shared_from_this<Nesting> {
 public:
  using Shared = std::shared_ptr<const Nesting>;

  /// A form that fits the members so far.
  struct Branch {
    const ContainerRule* container;  // null for the document
    const ValueRule* value;          // that is due next; null if none may come
    int64_t missing;                 // required properties
  };

  /// A way to write a string that is due. Each belongs to a branch.
  struct Candidate {
    const TextRule* rule;
    std::vector<std::string_view> taken;  // sorted
    size_t branch;
    const ValueRule* value = nullptr;  // of a key that is not declared
  };

  static Shared document(const ValueRule& value);

  int depth() const { return depth_; }
  bool is_object() const { return depth_ > 0 && branches_.front().container->is_object; }
  bool has_unique_items() const;
  bool can_close() const;
  bool can_add() const;

  /// The candidates point into this.
  std::vector<Candidate> keys() const;
  std::vector<Candidate> strings() const;
  bool allows_number(std::string_view prefix) const;
  bool allows_literal(Types literal) const;

  // Each of these returns null where no branch allows it.

  Shared open(bool is_object) const;
  Shared close() const;
  /// `matched` are the candidates that the text completes.
  Shared with_key(const std::string& key, std::span<const Candidate* const> matched) const;
  Shared with_string(const std::string& text, std::span<const Candidate* const> matched) const;
  Shared with_number(const std::string& text) const;
  Shared with_literal(Types literal) const;

 private:
  using Texts = std::vector<std::string>;

  bool fits(int depth) const { return depth_ + depth <= kMaxJsonDepth; }
  bool can_close(const Branch& branch) const;
  bool is_unique(const Branch& branch) const { return depth_ > 0 && branch.container->has_unique_items; }
  /// Those of seen_ that start with `prefix`.
  std::span<const std::string> seen_from(std::string_view prefix) const;
  bool has_seen(std::string_view text) const;
  void remember(std::string text);
  void add_keys(size_t branch, std::vector<Candidate>& candidates) const;
  void expect_item();
  /// Counts a value, and keeps the branches that `allows` it. `spelling` is needed for uniqueItems.
  Shared with_value(FunctionRef<bool(const Branch&)> allows, std::string_view spelling = "") const;

  Shared outer_;  // waiting for this value
  int depth_ = 0;
  int64_t count_ = 0;  // of whole members
  std::vector<Branch> branches_;
  /// Sorted: an object's keys, or the items that must be unique, where a string has its opening quote.
  std::shared_ptr<const Texts> seen_;
};

}  // namespace dew::grammar
