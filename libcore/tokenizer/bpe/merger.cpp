#include "tokenizer/bpe/merger.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <queue>
#include <utility>

#include "base/console.h"
#include "base/error.h"
#include "base/units.h"
#include "tokenizer/bpe/short_merge.h"

namespace dew {
namespace {

constexpr size_t kWordBytes = 15;  // nearly every piece is this short
constexpr size_t kShortBytes = 127;

struct Candidate {
  uint32_t rank;
  uint32_t position;
  auto operator<=>(const Candidate&) const = default;
};

/// Yields the least candidate first. One heap over a long piece would miss the cache at every level, so
/// candidates wait in a list per rank, and each list is swept from left to right.
class CandidateQueue {
 public:
  void push(Candidate candidate) {
    if (sweep_rank_ && candidate.rank <= *sweep_rank_) {
      overdue_.push(candidate);
    } else {
      waiting_[candidate.rank].push_back(candidate.position);
    }
  }

  std::optional<Candidate> pop() {
    if (sweep_.empty() && overdue_.empty() && !start_sweep()) return std::nullopt;
    if (!sweep_.empty()) {
      const Candidate next{sweep_rank_.value_or(0), sweep_.back()};
      if (overdue_.empty() || next < overdue_.top()) {
        sweep_.pop_back();
        return next;
      }
    }
    const Candidate next = overdue_.top();
    overdue_.pop();
    return next;
  }

 private:
  bool start_sweep() {
    if (waiting_.empty()) return false;
    auto lowest = waiting_.extract(waiting_.begin());
    sweep_rank_ = lowest.key();
    sweep_ = std::move(lowest.mapped());
    if (!std::ranges::is_sorted(sweep_)) std::ranges::sort(sweep_);
    std::ranges::reverse(sweep_);
    return true;
  }

  std::map<uint32_t, std::vector<uint32_t>> waiting_;
  std::optional<uint32_t> sweep_rank_;
  std::vector<uint32_t> sweep_;  // descending
  // Only where a merge's result is used by an earlier merge, as in files converted from ranks.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> overdue_;
};

}  // namespace

/// Collects jobs, and interleaves their ShortMerge stages to hide memory latency.
template <size_t kMaxBytes>
class Merger::Batch {
 public:
  explicit Batch(const Merger& merger) : merger_(merger) {}

  void add(Job& job) {
    states_[count_].start(merger_.table_, merger_.byte_ids_, job.piece);
    jobs_[count_] = &job;
    if (++count_ == kCapacity) finish();
  }

  void finish() {
    const MergeTable& table = merger_.table_;
    std::array<ShortMerge<kMaxBytes>*, kCapacity> unfinished;
    for (size_t index = 0; index < count_; ++index) unfinished[index] = &states_[index];
    for (size_t left = count_; left > 0;) {
      for (auto* state : std::span(unfinished).first(std::exchange(left, 0))) {
        unfinished[left] = state;
        left += state->choose(table);
      }
      for (auto* state : std::span(unfinished).first(left)) state->merge(table);
      for (auto* state : std::span(unfinished).first(left)) state->rank_neighbours();
    }
    for (size_t index = 0; index < count_; ++index) {
      jobs_[index]->count = states_[index].write(jobs_[index]->ids) - jobs_[index]->ids;
    }
    count_ = 0;
  }

 private:
  static constexpr size_t kCapacity = kMaxBytes <= kWordBytes ? 64 : 16;  // they must fit the L1 cache

  const Merger& merger_;
  std::array<ShortMerge<kMaxBytes>, kCapacity> states_;
  std::array<Job*, kCapacity> jobs_;
  size_t count_ = 0;
};

Merger::Merger(const Vocabulary& vocabulary)
    : byte_ids_(vocabulary.byte_ids),
      table_(vocabulary),
      lacks_bytes_(std::ranges::count(byte_ids_, kNoToken) > 0) {
  if (vocabulary.characters) characters_.emplace(vocabulary);
  if (!vocabulary.ignore_merges) return;
  whole_pieces_.reserve(vocabulary.tokens.size());
  for (TokenId id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    const std::string& token = vocabulary.tokens[id];
    const bool is_name = vocabulary.is_named(id) && !std::ranges::binary_search(vocabulary.aliases, id);
    if (token.empty() || is_name || whole_pieces_.find(token) != nullptr) continue;
    whole_pieces_[token] = id;
  }
}

TokenId* Merger::merge(std::string_view piece, TokenId* out) const {
  if (const TokenId* whole = whole_pieces_.find(piece)) {
    *out = *whole;
    return out + 1;
  }
  if (std::ssize(piece) > kMaxUnbrokenBytes) {
    throw DataError("the text holds a word longer than the limit of {}", format_bytes(kMaxUnbrokenBytes));
  }
  const std::span<TokenId> tokens(out, write_first_tokens(piece, out));
  if (tokens.size() <= 1) return out + tokens.size();
  if (tokens.size() <= kWordBytes) return merge_short<kWordBytes>(tokens);
  return tokens.size() <= kShortBytes ? merge_short<kShortBytes>(tokens) : merge_long(tokens);
}

void Merger::merge(std::string_view piece, std::vector<TokenId>& ids) const {
  const size_t before = ids.size();
  ids.resize(before + piece.size());
  ids.resize(merge(piece, ids.data() + before) - ids.data());
}

/// Whether the piece starts as one token for each byte.
bool Merger::starts_from_bytes(std::string_view piece) const {
  if (characters_ && std::ranges::any_of(piece, [](char byte) { return (byte & 0x80) != 0; })) return false;
  return !lacks_bytes_ || std::ranges::none_of(piece, [&](char byte) { return is_missing(byte); });
}

/// Hugging Face leaves out what has no token, and lets its neighbours merge.
TokenId* Merger::write_first_tokens(std::string_view piece, TokenId* out) const {
  bool lost = false;
  if (characters_) {
    out = characters_->write(piece, out, lost);
  } else {
    for (const char byte : piece) {
      lost = lost || is_missing(byte);
      if (!is_missing(byte)) *out++ = byte_ids_[static_cast<uint8_t>(byte)];
    }
  }
  if (lost) {
    std::call_once(warned_of_loss_, [] {
      console::warn("the text holds control or other rare bytes that the tokenizer lacks; they are left out");
    });
  }
  return out;
}

template <size_t kMaxBytes>
TokenId* Merger::merge_short(std::span<TokenId> tokens) const {
  ShortMerge<kMaxBytes> state;
  state.start(table_, tokens);
  while (state.choose(table_)) {
    state.merge(table_);
    state.rank_neighbours();
  }
  return state.write(tokens.data());
}

void Merger::encode(std::span<Job> jobs) const {
  Batch<kWordBytes> words(*this);
  Batch<kShortBytes> longer(*this);
  for (Job& job : jobs) {
    const bool is_unusual = job.piece.size() > kShortBytes ||
                            (whole_pieces_.size() > 0 && whole_pieces_.find(job.piece) != nullptr) ||
                            !starts_from_bytes(job.piece);
    if (is_unusual) {
      job.count = merge(job.piece, job.ids) - job.ids;
    } else if (job.piece.size() <= kWordBytes) {
      words.add(job);
    } else {
      longer.add(job);
    }
  }
  words.finish();
  longer.finish();
}

TokenId* Merger::merge_long(std::span<TokenId> tokens) const {
  struct Node {  // a token, at the position of its first part
    TokenId token;
    uint32_t rank;  // with the next token
    uint32_t previous;
    uint32_t next;
  };
  const auto end = static_cast<uint32_t>(tokens.size());
  std::vector<Node> nodes(end);
  CandidateQueue queue;
  const auto update_rank = [&](uint32_t at) {
    Node& node = nodes[at];
    node.rank = node.next == end ? kNoRank : table_.rank_of({node.token, nodes[node.next].token});
    if (node.rank != kNoRank) queue.push({node.rank, at});
  };
  for (uint32_t at = 0; at < end; ++at) nodes[at] = {tokens[at], kNoRank, at - 1, at + 1};
  for (uint32_t at = 0; at < end; ++at) update_rank(at);

  while (const std::optional<Candidate> candidate = queue.pop()) {
    const uint32_t at = candidate->position;
    Node& node = nodes[at];
    if (node.rank != candidate->rank) continue;
    Node& absorbed = nodes[node.next];
    absorbed.rank = kNoRank;
    node.token = table_.result_of(node.rank);
    node.next = absorbed.next;
    if (node.next != end) nodes[node.next].previous = at;
    if (at > 0) update_rank(node.previous);
    update_rank(at);
  }
  TokenId* out = tokens.data();
  for (uint32_t at = 0; at < end; at = nodes[at].next) *out++ = nodes[at].token;
  return out;
}

}  // namespace dew
