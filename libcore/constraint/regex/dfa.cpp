#include "constraint/regex/dfa.h"

#include <atomic>
#include <tuple>

#include "tokenizer/unicode/unicode.h"

namespace dew::grammar {
namespace {

constexpr char32_t kFirstSurrogate = 0xD800;
constexpr char32_t kLastSurrogate = 0xDFFF;

/// For each state, the source of every edge into it.
std::vector<std::vector<int32_t>> sources_of(const std::vector<Dfa::State>& states) {
  std::vector<std::vector<int32_t>> sources(states.size());
  for (int32_t state = 0; state < std::ssize(states); ++state) {
    for (const Dfa::Edge& edge : states[state].edges) sources[edge.target].push_back(state);
  }
  return sources;
}

std::vector<Dfa::State> without_dead_states(std::vector<Dfa::State> states) {
  const std::vector<std::vector<int32_t>> sources = sources_of(states);
  std::vector<bool> is_live(states.size());
  std::vector<int32_t> pending;
  for (int32_t state = 0; state < std::ssize(states); ++state) {
    if (states[state].accepts) pending.push_back(state);
  }
  while (!pending.empty()) {
    const int32_t state = pending.back();
    pending.pop_back();
    if (!is_live[state]) pending.insert(pending.end(), sources[state].begin(), sources[state].end());
    is_live[state] = true;
  }

  std::vector<Dfa::State> live;
  std::vector<int32_t> numbers(states.size());
  for (size_t state = 0; state < states.size(); ++state) {
    numbers[state] = static_cast<int32_t>(live.size());
    if (is_live[state]) live.push_back(std::move(states[state]));
  }
  for (Dfa::State& state : live) {
    std::erase_if(state.edges, [&](const Dfa::Edge& edge) { return !is_live[edge.target]; });
    for (Dfa::Edge& edge : state.edges) edge.target = numbers[edge.target];
  }
  return live;
}

/// Where `code` leads, and the last code point that leads there too.
std::pair<int32_t, char32_t> run_at(const Dfa& dfa, int32_t state, char32_t code) {
  const auto edges = state == Dfa::kDead ? std::span<const Dfa::Edge>() : dfa.edges_from(state, code);
  if (edges.empty()) return {Dfa::kDead, kCodePoints - 1};
  if (edges.front().first > code) return {Dfa::kDead, edges.front().first - 1};
  return {edges.front().target, edges.front().last};
}

/// Runs both at once. `holds` says whether a text matches, from whether each of them matches it.
SharedDfa product(const Dfa& left, const Dfa& right, Budget& budget, bool (*holds)(bool, bool)) {
  using Pair = std::pair<int32_t, int32_t>;
  const Pair start(left.is_empty() ? Dfa::kDead : 0, right.is_empty() ? Dfa::kDead : 0);
  return explore(start, budget, [&](const Pair& pair, const auto& number_of) {
    Dfa::State state{.accepts = holds(pair.first != Dfa::kDead && left[pair.first].accepts,
                                      pair.second != Dfa::kDead && right[pair.second].accepts)};
    for (char32_t code = 0; code < kCodePoints;) {
      const auto [left_target, left_last] = run_at(left, pair.first, code);
      const auto [right_target, right_last] = run_at(right, pair.second, code);
      const bool has_left = left_target != Dfa::kDead;
      const bool has_right = right_target != Dfa::kDead;
      const char32_t last = std::min(left_last, right_last);
      if (holds(has_left, has_right) || holds(has_left, false))
        state.add_edge(code, last, number_of(Pair(left_target, right_target)));
      code = last + 1;
      budget.spend(4);
    }
    return state;
  });
}

}  // namespace

void Dfa::State::add_edge(char32_t first, char32_t last, int32_t target) {
  if (first <= kLastSurrogate && last >= kFirstSurrogate) {
    if (first < kFirstSurrogate) add_edge(first, kFirstSurrogate - 1, target);
    if (last > kLastSurrogate) add_edge(kLastSurrogate + 1, last, target);
  } else if (!edges.empty() && edges.back().target == target && edges.back().last + 1 == first) {
    edges.back().last = last;
  } else {
    edges.push_back({first, last, target});
  }
}

Dfa::Dfa(std::vector<State> states) : states_(without_dead_states(std::move(states))) {
  static std::atomic<uint64_t> serials;
  serial_ = serials++;
  count_completions(sources_of(states_));
  for (const State& state : states_) is_always_open_ &= state.completions.count == kEndless;
}

void Dfa::count_completions(const std::vector<std::vector<int32_t>>& sources) {
  // Breadth first from the matches, for the shortest.
  std::vector<int32_t> queue;
  for (int32_t state = 0; state < size(); ++state) {
    const bool accepts = states_[state].accepts;
    states_[state].completions = {.count = kEndless, .shortest = accepts ? 0 : kEndless, .longest = kEndless};
    if (accepts) queue.push_back(state);
  }
  for (size_t at = 0; at < queue.size(); ++at) {
    for (const int32_t source : sources[queue[at]]) {
      if (states_[source].completions.shortest < kEndless) continue;
      states_[source].completions.shortest = states_[queue[at]].completions.shortest + 1;
      queue.push_back(source);
    }
  }

  // In reverse topological order, for the rest. It never comes to a state that can reach a cycle.
  queue.clear();
  std::vector<size_t> uncounted(states_.size());
  for (int32_t state = 0; state < size(); ++state) {
    uncounted[state] = states_[state].edges.size();
    if (uncounted[state] == 0) queue.push_back(state);
  }
  for (size_t at = 0; at < queue.size(); ++at) {
    State& state = states_[queue[at]];
    state.completions.count = state.accepts ? 1 : 0;
    state.completions.longest = 0;
    for (const Edge& edge : state.edges)
      state.completions.add(edge.last - edge.first + 1, states_[edge.target].completions);
    for (const int32_t source : sources[queue[at]]) {
      if (--uncounted[source] == 0) queue.push_back(source);
    }
  }
}

bool Dfa::matches(std::string_view text) const {
  int32_t state = is_empty() ? kDead : 0;
  while (state != kDead && !text.empty()) {
    const auto [code, bytes] = first_character(text);
    state = next(state, code);
    text.remove_prefix(bytes);
  }
  return state != kDead && states_[state].accepts;
}

SharedDfa any_text() {
  static const SharedDfa kAnyText = [] {
    std::vector<Dfa::State> states(1, {.accepts = true});
    states.front().add_edge(0, kCodePoints - 1, 0);
    return std::make_shared<const Dfa>(std::move(states));
  }();
  return kAnyText;
}

SharedDfa one_of(std::vector<std::string> texts, Budget& budget) {
  std::ranges::sort(texts);
  // The sorted texts from `begin` to `end` share their first `offset` bytes.
  using Prefix = std::tuple<size_t, size_t, size_t>;
  return explore(Prefix(0, texts.size(), 0), budget, [&](const Prefix& prefix, const auto& number_of) {
    auto [begin, end, offset] = prefix;
    Dfa::State state;
    for (; begin < end && texts[begin].size() == offset; ++begin) state.accepts = true;
    while (begin < end) {
      const size_t first = begin;
      const auto [code, bytes] = first_character(std::string_view(texts[first]).substr(offset));
      while (begin < end && texts[begin].compare(offset, bytes, texts[first], offset, bytes) == 0) ++begin;
      state.add_edge(code, code, number_of(Prefix(first, begin, offset + bytes)));
    }
    return state;
  });
}

SharedDfa of_length(int64_t least, int64_t most, Budget& budget) {
  if (least == 0 && most == kEndless) return any_text();
  return explore(int64_t{0}, budget, [&](int64_t length, const auto& number_of) {
    Dfa::State state{.accepts = length >= least};
    if (length < most)
      state.add_edge(0, kCodePoints - 1, number_of(state.accepts && most == kEndless ? length : length + 1));
    return state;
  });
}

SharedDfa intersection(const SharedDfa& left, const SharedDfa& right, Budget& budget) {
  if (left == any_text()) return right;
  if (right == any_text() || right == left) return left;
  return product(*left, *right, budget, [](bool in_left, bool in_right) { return in_left && in_right; });
}

SharedDfa either(const SharedDfa& left, const SharedDfa& right, Budget& budget) {
  if (left->is_empty()) return right;
  return product(*left, *right, budget, [](bool in_left, bool in_right) { return in_left || in_right; });
}

SharedDfa difference(const SharedDfa& left, const SharedDfa& right, Budget& budget) {
  return product(*left, *right, budget, [](bool in_left, bool in_right) { return in_left && !in_right; });
}

}  // namespace dew::grammar
