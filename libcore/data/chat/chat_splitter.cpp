#include "data/chat/chat_splitter.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/console.h"
#include "base/counted.h"
#include "data/splits/short_hash.h"

namespace dew {

ChatSplitter::ChatSplitter(const AtomicFolder& folder, Rules rules, ChatPackers& packers)
    : rules_(std::move(rules)), packers_(packers), waiting_(folder, rules_.spool_bytes) {}

void ChatSplitter::add(StoredConversation conversation, const Sha256::Digest& digest) {
  const size_t split = rules_.ratios.split_of(digest);
  ++assigned_[split];
  if (fills_every_split()) {
    while (!waiting_.empty()) {
      auto [earlier, assignment] = waiting_.pop();
      packers_.at(assignment.split).add(std::move(earlier));
    }
    packers_.at(split).add(std::move(conversation));
    return;
  }
  const int64_t place = rules_.method == SplitBy::document
                            ? places_.try_emplace(short_hash(digest), distinct_).first->second
                            : distinct_;
  const bool is_repeat = place < distinct_;
  distinct_ += is_repeat ? 0 : 1;
  waiting_.push(conversation, {split, is_repeat, place});
}

bool ChatSplitter::has_enough() const {
  return fills_every_split() || distinct_ >= std::ssize(packers_);
}

SplitBy ChatSplitter::finish() {
  if (fills_every_split()) return rules_.method;
  const int64_t repeats = std::reduce(assigned_.begin(), assigned_.end()) - distinct_;
  if (repeats > 0 && !rules_.keeps_repeats)
    console::note("Left out {}, which would be in two splits.", counted(repeats, "repeated conversation"));
  std::map<int64_t, size_t> splits;  // by the place at which each ends
  int64_t end = 0;
  int64_t later_splits = std::ssize(packers_);
  for (const auto& [split, packer] : packers_) {
    --later_splits;
    end = std::max(end + 1, std::min(rules_.ratios.end_of(split, distinct_), distinct_ - later_splits));
    splits[later_splits == 0 ? distinct_ : end] = split;
  }
  while (!waiting_.empty()) {
    auto [conversation, assignment] = waiting_.pop();
    if (assignment.is_repeat == 0 || rules_.keeps_repeats)
      packers_.at(splits.upper_bound(assignment.place)->second).add(std::move(conversation));
  }
  return SplitBy::position;
}

bool ChatSplitter::fills_every_split() const {
  if (packers_.size() == 1) return true;
  return rules_.method == SplitBy::document &&
         std::ranges::all_of(rules_.ratios.splits(), [&](size_t split) { return assigned_[split] > 0; });
}

}  // namespace dew
