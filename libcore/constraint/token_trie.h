#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tokenizer/vocabulary.h"

namespace dew::grammar {

/// Tokens by their bytes. The nodes lie in depth-first order, so a walk only ever moves forward.
class TokenTrie {
 public:
  using Entry = std::pair<std::string, TokenId>;

  TokenTrie() : TokenTrie(std::vector<Entry>()) {}
  explicit TokenTrie(std::vector<Entry> entries);

  /// Calls `visit(ids, state)` on the tokens whose bytes `step(from, byte, to)` takes one after another from
  /// `start`. Where that returns false, it calls `skip(ids)` on all tokens below the node.
  template <class State, class Step, class Visit, class Skip>
  void walk(const State& start, const Step& step, const Visit& visit, const Skip& skip) const {
    std::vector<State> states(2, start);  // by depth
    visit(ids_of(0, 1), start);
    for (uint32_t index = 1, end = nodes_.front().end; index < end;) {
      const Node& node = nodes_[index];
      if (node.depth == states.size()) states.push_back(start);
      if (!step(states[node.depth - 1], node.byte, states[node.depth])) {
        skip(ids_of(index, node.end));
        index = node.end;
        continue;
      }
      if (const auto ids = ids_of(index, index + 1); !ids.empty()) visit(ids, states[node.depth]);
      ++index;
    }
  }

  template <class State, class Step, class Visit>
  void walk(const State& start, const Step& step, const Visit& visit) const {
    walk(start, step, visit, [](std::span<const TokenId> /*ids*/) {});
  }

  /// The tokens that start with `text`, or that it starts with.
  std::vector<TokenId> tokens_along(std::string_view text) const;

 private:
  struct Node {
    uint32_t end;       // of its subtree
    uint32_t first_id;  // in ids_
    uint32_t depth;
    uint8_t byte;
  };

  std::span<const TokenId> ids_of(uint32_t begin, uint32_t end) const {
    return {ids_.data() + nodes_[begin].first_id, ids_.data() + nodes_[end].first_id};
  }

  std::vector<Node> nodes_;  // from the root to a sentinel
  std::vector<TokenId> ids_;
};

}  // namespace dew::grammar
