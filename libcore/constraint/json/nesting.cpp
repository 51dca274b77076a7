#include "constraint/json/nesting.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace dew::grammar {

Nesting::Shared Nesting::document(const ValueRule& value) {
  auto document = std::make_shared<Nesting>();
  document->branches_ = {{nullptr, &value, 0}};
  return document;
}

bool Nesting::has_unique_items() const {
  return std::ranges::any_of(branches_, [&](const Branch& branch) { return is_unique(branch); });
}

bool Nesting::can_close(const Branch& branch) const {
  return branch.missing == 0 && count_ >= branch.container->count.least;
}

bool Nesting::can_close() const {
  return std::ranges::any_of(branches_, [&](const Branch& branch) { return can_close(branch); });
}

bool Nesting::can_add() const {
  if (!is_object())
    return std::ranges::any_of(branches_, [](const Branch& each) { return each.value != nullptr; });
  return std::ranges::any_of(branches_, [](const Branch& each) { return each.missing > 0; }) ||
         !keys().empty();
}

std::span<const std::string> Nesting::seen_from(std::string_view prefix) const {
  if (!seen_) return {};
  const auto start = [&](std::string_view text) { return text.substr(0, prefix.size()); };
  return {std::ranges::lower_bound(*seen_, prefix, {}, start),
          std::ranges::upper_bound(*seen_, prefix, {}, start)};
}

bool Nesting::has_seen(std::string_view text) const {
  return seen_ && std::binary_search(seen_->begin(), seen_->end(), text);
}

void Nesting::remember(std::string text) {
  Texts seen = seen_ ? *seen_ : Texts();
  const auto place = std::ranges::lower_bound(seen, text);
  seen.insert(place, std::move(text));
  seen_ = std::make_shared<const Texts>(std::move(seen));
}

std::vector<Nesting::Candidate> Nesting::keys() const {
  std::vector<Candidate> candidates;
  for (size_t branch = 0; branch < branches_.size(); ++branch) add_keys(branch, candidates);
  std::erase_if(candidates, [](const Candidate& each) {
    return each.rule->dfa->texts().count <= std::ssize(each.taken);
  });
  return candidates;
}

void Nesting::add_keys(size_t branch, std::vector<Candidate>& candidates) const {
  const ContainerRule& object = *branches_[branch].container;
  const bool has_room = count_ + branches_[branch].missing < object.count.most;  // for an optional property
  Candidate declared{.rule = &object.names, .branch = branch};
  for (const auto& [name, value, is_required] : object.properties) {
    if (!(is_required || has_room) || !fits(value->depth) || has_seen(name))
      declared.taken.emplace_back(name);
  }
  candidates.push_back(std::move(declared));
  for (const ContainerRule::OtherKeys& others : object.other_keys) {
    if (!has_room || !fits(others.value->depth)) continue;
    Candidate other{.rule = &others.keys, .branch = branch, .value = others.value};
    const std::span<const std::string> seen = seen_from("");
    std::set_union(others.declared.begin(), others.declared.end(), seen.begin(), seen.end(),
                   std::back_inserter(other.taken));
    if (others.keys.dfa != any_text())
      std::erase_if(other.taken, [&](std::string_view key) { return !others.keys.dfa->matches(key); });
    candidates.push_back(std::move(other));
  }
}

std::vector<Nesting::Candidate> Nesting::strings() const {
  std::vector<Candidate> candidates;
  for (size_t branch = 0; branch < branches_.size(); ++branch) {
    if (branches_[branch].value == nullptr) continue;
    for (const TextRule& rule : branches_[branch].value->strings) {
      Candidate candidate{.rule = &rule, .branch = branch};
      if (is_unique(branches_[branch])) {
        for (const std::string_view seen : seen_from("\"")) candidate.taken.push_back(seen.substr(1));
      }
      if (rule.dfa->texts().count > std::ssize(candidate.taken)) candidates.push_back(std::move(candidate));
    }
  }
  return candidates;
}

bool Nesting::allows_number(std::string_view prefix) const {
  return std::ranges::any_of(branches_, [&](const Branch& branch) {
    if (branch.value == nullptr) return false;
    int64_t left = is_unique(branch) ? -std::ssize(seen_from(prefix)) : 0;
    for (const IntegerRange& range : branch.value->integers) {
      left += range.count(prefix);
      if (left > 0) return true;
    }
    return std::ranges::any_of(branch.value->decimals,
                               [&](const DecimalRange& each) { return each.has_prefix(prefix); });
  });
}

bool Nesting::allows_literal(Types literal) const {
  return std::ranges::any_of(branches_, [&](const Branch& branch) {
    return branch.value != nullptr && (branch.value->literals & literal) != 0;
  });
}

Nesting::Shared Nesting::open(bool is_object) const {
  std::vector<Branch> branches;
  for (const Branch& outer : branches_) {
    if (outer.value == nullptr) continue;
    for (const ContainerRule* container : outer.value->containers) {
      if (container->is_object != is_object || !fits(container->depth)) continue;
      if (std::ranges::count(branches, container, &Branch::container) == 0)
        branches.push_back({container, nullptr, container->required});
    }
  }
  if (branches.empty()) return nullptr;
  auto inner = std::make_shared<Nesting>();
  inner->outer_ = shared_from_this();
  inner->depth_ = depth_ + 1;
  inner->branches_ = std::move(branches);
  inner->expect_item();
  return inner;
}

Nesting::Shared Nesting::close() const {
  return outer_->with_value([&](const Branch& outer) {
    return std::ranges::any_of(branches_, [&](const Branch& inner) {
      return can_close(inner) && std::ranges::count(outer.value->containers, inner.container) > 0;
    });
  });
}

void Nesting::expect_item() {
  for (Branch& branch : branches_) {
    branch.value = nullptr;
    if (depth_ == 0 || branch.container->is_object || count_ == branch.container->count.most) continue;
    const std::vector<const ValueRule*>& items = branch.container->items;
    const ValueRule* item = items[std::min(count_, std::ssize(items) - 1)];
    if (fits(item->depth)) branch.value = item;
  }
}

Nesting::Shared Nesting::with_key(const std::string& key, std::span<const Candidate* const> matched) const {
  if (matched.empty()) return nullptr;
  auto next = std::make_shared<Nesting>(*this);
  next->branches_.clear();
  for (const Candidate* candidate : matched) {
    Branch& branch = next->branches_.emplace_back(branches_[candidate->branch]);
    branch.value = candidate->value;
    if (branch.value != nullptr) continue;
    const auto declared =
        std::ranges::lower_bound(branch.container->properties, key, {}, &ContainerRule::Property::name);
    branch.value = declared->value;
    if (declared->is_required) --branch.missing;
  }
  next->remember(key);
  return next;
}

Nesting::Shared Nesting::with_value(FunctionRef<bool(const Branch&)> allows,
                                    std::string_view spelling) const {
  auto next = std::make_shared<Nesting>(*this);
  next->branches_.clear();
  for (const Branch& branch : branches_) {
    if (branch.value != nullptr && allows(branch)) next->branches_.push_back(branch);
  }
  if (next->branches_.empty()) return nullptr;
  if (next->has_unique_items()) next->remember(std::string(spelling));
  ++next->count_;
  next->expect_item();
  return next;
}

Nesting::Shared Nesting::with_string(const std::string& text,
                                     std::span<const Candidate* const> matched) const {
  if (matched.empty()) return nullptr;
  const auto allows = [&](const Branch& branch) {
    return std::ranges::any_of(matched,
                               [&](const Candidate* each) { return &branches_[each->branch] == &branch; });
  };
  return with_value(allows, '"' + text);
}

Nesting::Shared Nesting::with_number(const std::string& text) const {
  const auto has_it = [&](const auto& range) { return range.contains(text); };
  const auto allows = [&](const Branch& branch) {
    if (is_unique(branch) && has_seen(text)) return false;
    return std::ranges::any_of(branch.value->integers, has_it) ||
           std::ranges::any_of(branch.value->decimals, has_it);
  };
  return with_value(allows, text);
}

Nesting::Shared Nesting::with_literal(Types literal) const {
  return with_value([&](const Branch& branch) { return (branch.value->literals & literal) != 0; });
}

}  // namespace dew::grammar
