#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "constraint/budget.h"

namespace dew::grammar {

/// Counts and lengths saturate here, which stands for no limit.
constexpr int64_t kEndless = int64_t{1} << 40;

/// The texts that lead from some point to a match. Lengths are in code points.
struct Completions {
  int64_t count = 0;
  int64_t shortest = kEndless;
  int64_t longest = 0;

  /// Adds the texts that are one of `width` characters, and then one of `rest`.
  void add(int64_t width, const Completions& rest) {
    count = std::min(count + width * rest.count, kEndless);
    shortest = std::min(shortest, rest.shortest + 1);
    longest = std::min(std::max(longest, rest.longest + 1), kEndless);
  }
};

/// A deterministic automaton over code points, without surrogates. It starts in state 0, and every state can
/// reach a match, so one that matches nothing has no states.
class Dfa {
 public:
  static constexpr int32_t kDead = -1;

  struct Edge {
    char32_t first;
    char32_t last;
    int32_t target;
  };

  struct State {
    std::vector<Edge> edges;  // ascending
    bool accepts = false;
    Completions completions;  // which the constructor computes

    /// Edges come in ascending order. Surrogates are left out.
    void add_edge(char32_t first, char32_t last, int32_t target);
  };

  /// Drops the states that cannot reach a match.
  explicit Dfa(std::vector<State> states);

  bool is_empty() const { return states_.empty(); }
  int64_t size() const { return std::ssize(states_); }
  const State& operator[](int32_t state) const { return states_[state]; }
  Completions texts() const { return is_empty() ? Completions() : states_.front().completions; }
  /// Whether endlessly many texts can follow every state, so that ruling out a few leaves no dead end.
  bool is_always_open() const { return is_always_open_; }
  /// No two automata share it, so it can key a cache that outlives them.
  uint64_t serial() const { return serial_; }

  /// The edges of `state` that end at `code` or later.
  std::span<const Edge> edges_from(int32_t state, char32_t code) const {
    const std::vector<Edge>& edges = states_[state].edges;
    return {std::ranges::lower_bound(edges, code, {}, &Edge::last), edges.end()};
  }

  int32_t next(int32_t state, char32_t code) const {
    // ASCII is among the first few of what may be hundreds of edges.
    for (const Edge& edge : code < 0x80 ? std::span(states_[state].edges) : edges_from(state, code)) {
      if (code <= edge.last) return code >= edge.first ? edge.target : kDead;
    }
    return kDead;
  }

  bool matches(std::string_view text) const;

 private:
  void count_completions(const std::vector<std::vector<int32_t>>& sources);

  std::vector<State> states_;
  bool is_always_open_ = true;
  uint64_t serial_;
};

using SharedDfa = std::shared_ptr<const Dfa>;

/// Builds the automaton whose states are the keys reachable from `start`. `expand(key, number_of)` returns a
/// key's state, where `number_of(other)` gives the target that stands for another key.
template <class Key, class Expand>
SharedDfa explore(Key start, Budget& budget, const Expand& expand) {
  constexpr int64_t kStateCost = 250;
  constexpr int64_t kEdgeCost = 2 * sizeof(Dfa::Edge);
  std::map<Key, int32_t> numbers;
  std::vector<const Key*> keys;
  const auto number_of = [&](Key key) {
    const auto [entry, is_new] = numbers.try_emplace(std::move(key), static_cast<int32_t>(keys.size()));
    if (is_new) keys.push_back(&entry->first);
    return entry->second;
  };
  number_of(std::move(start));
  std::vector<Dfa::State> states;
  while (states.size() < keys.size()) {
    states.push_back(expand(*keys[states.size()], number_of));
    budget.spend(kStateCost + kEdgeCost * std::ssize(states.back().edges));
  }
  return std::make_shared<const Dfa>(std::move(states));
}

/// One automaton for all callers, so that they share its cached masks.
SharedDfa any_text();
/// `texts` are UTF-8.
SharedDfa one_of(std::vector<std::string> texts, Budget& budget);
/// `most` may be kEndless.
SharedDfa of_length(int64_t least, int64_t most, Budget& budget);

SharedDfa intersection(const SharedDfa& left, const SharedDfa& right, Budget& budget);
SharedDfa either(const SharedDfa& left, const SharedDfa& right, Budget& budget);
SharedDfa difference(const SharedDfa& left, const SharedDfa& right, Budget& budget);

}  // namespace dew::grammar
