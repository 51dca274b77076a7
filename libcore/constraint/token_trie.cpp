#include "constraint/token_trie.h"

#include <algorithm>

namespace dew::grammar {

TokenTrie::TokenTrie(std::vector<Entry> entries) : nodes_(1) {
  std::ranges::sort(entries);
  std::vector<uint32_t> path = {0};  // the nodes of the last token, by depth
  const auto leave_until = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back())
      nodes_[path.back()].end = static_cast<uint32_t>(nodes_.size());
  };
  const auto add_node = [&](char byte) {
    nodes_.push_back({.first_id = static_cast<uint32_t>(ids_.size()),
                      .depth = static_cast<uint32_t>(path.size()),
                      .byte = static_cast<uint8_t>(byte)});
  };
  std::string_view previous;
  for (const auto& [bytes, id] : entries) {
    const size_t shared = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
    leave_until(shared + 1);
    for (const char byte : std::string_view(bytes).substr(shared)) {
      add_node(byte);
      path.push_back(static_cast<uint32_t>(nodes_.size() - 1));
    }
    ids_.push_back(id);
    previous = bytes;
  }
  leave_until(0);
  add_node(0);
}

std::vector<TokenId> TokenTrie::tokens_along(std::string_view text) const {
  std::vector<TokenId> found;
  const auto step = [&](size_t length, uint8_t byte, size_t& longer) {
    longer = length + 1;
    return length >= text.size() || static_cast<uint8_t>(text[length]) == byte;
  };
  walk(size_t{0}, step, [&](std::span<const TokenId> ids, size_t length) {
    if (length > 0) found.insert(found.end(), ids.begin(), ids.end());
  });
  return found;
}

}  // namespace dew::grammar
