#include "constraint/regex/pattern_dfa.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "tokenizer/unicode/unicode.h"

namespace dew::grammar {
namespace {

/// Thompson's construction, and the subset construction on it.
class Nfa {
 public:
  /// With `open_start`, any text may come before the match, and with `open_end` after it.
  Nfa(const RegexNode& root, bool open_start, bool open_end, Budget& budget) : budget_(budget) {
    const RegexNode any{.kind = RegexNode::Kind::character, .codes = ~CodeSet()};
    add({.kind = Step::Kind::match});
    if (open_end) tail_ = loop(any, kMatch);
    start_ = compile(root, tail_);
    if (open_start) start_ = loop(any, start_);
    divide_alphabet();
  }

  SharedDfa to_dfa() {
    return explore(closure({start_}, /*at_start=*/true), budget_,
                   [&](const Steps& steps, const auto& number_of) {
                     budget_.spend(std::ssize(runs_) + 4 * std::ssize(steps) * std::ssize(classes_));
                     std::vector<int32_t> targets;  // by class
                     for (const std::vector<bool>& is_in_set : classes_) {
                       Steps moved;
                       for (const int32_t step : steps) {
                         if (step != kMatch && is_in_set[steps_[step].set])
                           moved.push_back(steps_[step].next);
                       }
                       targets.push_back(moved.empty() ? Dfa::kDead : number_of(closure(std::move(moved))));
                     }
                     Dfa::State state{.accepts = !steps.empty() && steps.front() == kMatch};
                     for (const Dfa::Edge& run : runs_) {
                       if (targets[run.target] != Dfa::kDead)
                         state.add_edge(run.first, run.last, targets[run.target]);
                     }
                     return state;
                   });
  }

 private:
  using Steps = std::vector<int32_t>;
  static constexpr int32_t kMatch = 0;

  struct Step {
    enum class Kind : uint8_t { match, character, split, text_start, text_end };

    Kind kind;
    int32_t next = 0;
    int32_t other = 0;  // of a split
    int32_t set = 0;    // of a character, in sets_
  };

  int32_t add(const Step& step) {
    budget_.spend(4 * sizeof(Step));
    steps_.push_back(step);
    return static_cast<int32_t>(steps_.size() - 1);
  }

  int32_t split(int32_t one, int32_t other) {
    return add({.kind = Step::Kind::split, .next = one, .other = other});
  }

  int32_t loop(const RegexNode& body, int32_t next) {
    const int32_t start = split(next, next);
    const int32_t again = compile(body, start);
    steps_[start].other = again;
    return start;
  }

  /// The step from which `node` leads to `next`.
  int32_t compile(const RegexNode& node, int32_t next) {
    budget_.spend(4 + std::ssize(node.codes.bounds()));
    int32_t start = next;
    switch (node.kind) {
      case RegexNode::Kind::character: {
        const auto entry = sets_.try_emplace(node.codes.bounds(), static_cast<int32_t>(sets_.size())).first;
        return add({.kind = Step::Kind::character, .next = next, .set = entry->second});
      }
      case RegexNode::Kind::sequence:
        for (size_t index = node.children.size(); index-- > 0;) start = compile(node.children[index], start);
        return start;
      case RegexNode::Kind::alternation:
        start = compile(node.children.front(), next);
        for (size_t index = 1; index < node.children.size(); ++index)
          start = split(start, compile(node.children[index], next));
        return start;
      case RegexNode::Kind::repeat:
        if (node.max_count == RegexNode::kUnbounded) start = loop(node.children.front(), next);
        for (int count = node.min_count; count < node.max_count; ++count)
          start = split(next, compile(node.children.front(), start));
        for (int count = 0; count < node.min_count; ++count) start = compile(node.children.front(), start);
        return start;
      case RegexNode::Kind::text_start: return add({.kind = Step::Kind::text_start, .next = next});
      case RegexNode::Kind::text_end: return add({.kind = Step::Kind::text_end, .next = next});
      default: return next;  // a lookahead, which is compiled apart
    }
  }

  /// Groups the code points into classes that no set tells apart.
  void divide_alphabet() {
    std::set<char32_t> cuts = {0, kCodePoints};
    for (const auto& [bounds, set] : sets_) cuts.insert(bounds.begin(), bounds.end());
    budget_.spend(4 * std::ssize(cuts) * std::ssize(sets_));
    std::map<std::vector<bool>, int32_t> numbers;
    for (auto cut = cuts.begin(); *cut < kCodePoints; ++cut) {
      std::vector<bool> is_in_set(sets_.size());
      for (const auto& [bounds, set] : sets_)
        is_in_set[set] = (std::ranges::upper_bound(bounds, *cut) - bounds.begin()) % 2 == 1;
      const auto [entry, is_new] = numbers.try_emplace(is_in_set, static_cast<int32_t>(classes_.size()));
      if (is_new) classes_.push_back(std::move(is_in_set));
      runs_.push_back({*cut, *std::next(cut) - 1, entry->second});
    }
  }

  /// The characters and the match that `starts` lead to without input, ascending.
  Steps closure(Steps starts, bool at_start = false) {
    Steps found;
    Steps after_end;  // from these, only the match counts
    for (const bool at_end : {false, true}) {
      Steps& pending = at_end ? after_end : starts;
      visits_.resize(steps_.size());
      ++visit_;
      while (!pending.empty()) {
        const int32_t index = pending.back();
        pending.pop_back();
        budget_.spend(8);
        if (std::exchange(visits_[index], visit_) == visit_) continue;
        // Once a match is certain the other steps do not matter, and would multiply the states.
        if (index == tail_ && tail_ != kMatch && !at_end) return {kMatch, steps_[tail_].other};
        const Step& step = steps_[index];
        if (step.kind == Step::Kind::split) pending.insert(pending.end(), {step.next, step.other});
        if (step.kind == Step::Kind::text_start && at_start) pending.push_back(step.next);
        if (step.kind == Step::Kind::text_end) after_end.push_back(step.next);
        if (index == kMatch || (step.kind == Step::Kind::character && !at_end)) found.push_back(index);
      }
    }
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }

  Budget& budget_;
  std::vector<Step> steps_;
  int32_t start_ = kMatch;
  int32_t tail_ = kMatch;  // where the pattern itself ends
  std::map<std::vector<char32_t>, int32_t> sets_;
  std::vector<std::vector<bool>> classes_;  // for each, which sets hold it
  std::vector<Dfa::Edge> runs_;             // of code points, whose targets are classes
  std::vector<int64_t> visits_;             // by step: the last search that came to it
  int64_t visit_ = 0;
};

}  // namespace

SharedDfa compile_pattern(std::string_view pattern, Extent extent, Reading reading, Budget& budget) {
  const RegexNode root = parse_pattern(pattern, reading);
  const bool is_open = extent == Extent::part;
  SharedDfa dfa = Nfa(root, is_open, is_open, budget).to_dfa();
  for (const RegexNode& node : root.children.front().children) {
    if (node.kind != RegexNode::Kind::lookahead) continue;
    const SharedDfa ahead =
        Nfa(node.children.front(), /*open_start=*/false, /*open_end=*/true, budget).to_dfa();
    dfa = (node.negated ? difference : intersection)(dfa, ahead, budget);
  }
  return dfa;
}

}  // namespace dew::grammar
