#include "tokenizer/bpe/piece_cache.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <utility>

#include "base/arithmetic.h"

namespace dew {
namespace {

constexpr size_t kFirstLines = 32;
constexpr size_t kGrowth = 64;        // growing empties the cache, so it is seldom done
constexpr size_t kMissesPerLine = 4;  // before growing
constexpr size_t kLookAhead = 64;     // prefetch distance, in pieces
constexpr size_t kSlack = 16;         // ids are copied in blocks of up to this many
constexpr size_t kMaxCachedPiece = 1024;
constexpr uint64_t kLongTag = uint64_t{0xFF} << 56;

}  // namespace

PieceCache::Ids PieceCache::Ids::indirect(uint8_t tag, uint32_t index, uint16_t count) {
  return {.words = {static_cast<uint16_t>(index), static_cast<uint16_t>(index >> 16), count}, .tag = tag};
}

PieceCache::PieceCache(size_t max_bytes)
    : max_lines_(std::bit_floor(std::max(max_bytes * 2 / 3 / sizeof(Line), kFirstLines))),
      max_spilled_(max_bytes / 3 / sizeof(TokenId)) {}

inline TokenId* PieceCache::write_inline(const Ids& ids, TokenId* out) {
  using Narrow [[gnu::vector_size(16)]] = uint16_t;
  using Wide [[gnu::vector_size(32)]] = TokenId;
  const Wide wide = __builtin_convertvector(std::bit_cast<Narrow>(ids), Wide);
  std::memcpy(out, &wide, sizeof wide);
  reinterpret_cast<uint8_t*>(out)[2] = ids.top_of_first;
  return out + ids.tag;
}

inline TokenId* PieceCache::write(const Ids& ids, TokenId* out) const {
  if (ids.tag <= Ids::kMaxInline) return write_inline(ids, out);
  const TokenId* spilled = &spilled_[ids.index()];
  const size_t count = ids.count();
  for (size_t at = 0; at < count; at += kSlack) std::memcpy(out + at, spilled + at, kSlack * sizeof(TokenId));
  return out + count;
}

void PieceCache::encode(const PieceModel& model, std::string_view text, std::span<const size_t> bounds,
                        std::vector<TokenId>& ids) {
  make_room();
  const size_t count = bounds.size() - 1;
  const size_t room = bounds.back() - bounds.front() + kSlack;  // at most one id for each byte
  if (scratch_.size() < room) scratch_.resize(room);
  if (found_.size() < count) found_.resize(count);
  look_up(text, bounds);
  encode_misses(model);

  TokenId* out = scratch_.data();
  for (const Ids& found : std::span(found_).first(count)) {
    if (found.tag <= Ids::kMaxInline) [[likely]] {
      out = write_inline(found, out);
    } else if (found.tag == Ids::kUncached) {
      const size_t index = &found - found_.data();
      PieceModel::Job job{.piece = text.substr(bounds[index], bounds[index + 1] - bounds[index]), .ids = out};
      model.encode({&job, 1});
      out += job.count;
    } else {
      out = write(found.tag == Ids::kPending ? found_[misses_[found.index()].piece] : found, out);
    }
  }
  ids.insert(ids.end(), scratch_.data(), out);
}

void PieceCache::make_room() {
  const bool grows = miss_count_ >= kMissesPerLine * lines_.size() && lines_.size() < max_lines_;
  if (!grows && spilled_.size() <= max_spilled_ + kSlack) return;
  const size_t lines = grows ? std::clamp(lines_.size() * kGrowth, kFirstLines, max_lines_) : lines_.size();
  lines_.assign(lines, Line{});
  hash_shift_ = 64 - std::countr_zero(lines);
  miss_count_ = 0;
  spilled_.assign(kSlack, 0);
  // A batch may go past the limit. Pages that are never used cost nothing.
  if (lines * kGrowth > max_lines_) spilled_.reserve(max_spilled_ + max_spilled_ / 4);
}

void PieceCache::look_up(std::string_view text, std::span<const size_t> bounds) {
  misses_.clear();
  jobs_.clear();
  struct Request {
    uint64_t low;
    uint64_t high;
    const Line* line;
  };
  std::array<Request, kLookAhead> requests;  // a ring
  const size_t count = bounds.size() - 1;
  const Line* const lines = lines_.data();
  const int hash_shift = hash_shift_;
  Ids* const found = found_.data();
  const auto prefetch = [&](size_t index) __attribute__((always_inline)) {
    const PieceKey key = PieceKey::of(text, bounds[index], bounds[index + 1]);
    const Line* line = lines + (key.hash() >> hash_shift);
    __builtin_prefetch(line);
    requests[index % kLookAhead] = {key.low, key.high, line};
  };
  const auto resolve = [&](size_t index) __attribute__((always_inline)) {
    const Request& request = requests[index % kLookAhead];
    const PieceKey key{request.low, request.high};
    if (request.line->recent.key == key) [[likely]] {
      found[index] = request.line->recent.ids;
    } else {
      found[index] =
          look_up_slow(key, {text.data() + bounds[index], bounds[index + 1] - bounds[index]}, index);
    }
  };
  size_t index = 0;
  for (size_t first = 0; first < std::min(kLookAhead, count); ++first) prefetch(first);
  for (; index + kLookAhead < count; ++index) {
    resolve(index);
    prefetch(index + kLookAhead);
  }
  for (; index < count; ++index) resolve(index);
}

/// A miss takes its slot at once, so that the piece is merged only once in its batch.
[[gnu::noinline]] PieceCache::Ids PieceCache::look_up_slow(PieceKey key, std::string_view piece,
                                                           size_t index) {
  const bool is_long = key.is_empty();
  if (is_long) {
    if (piece.size() > kMaxCachedPiece) return Ids::indirect(Ids::kUncached, 0);
    key = {std::hash<std::string_view>()(piece), kLongTag | piece.size()};
  }
  Line& line = line_of(key);
  if (line.recent.key != key) std::swap(line.recent, line.older);
  if (line.recent.key == key && (!is_long || belongs_to(line.recent.ids, piece))) return line.recent.ids;
  const Ids pending = Ids::indirect(Ids::kPending, jobs_.size());
  line.recent = {key, pending};
  misses_.push_back({key, index});
  jobs_.push_back({.piece = piece});
  return pending;
}

bool PieceCache::belongs_to(const Ids& ids, std::string_view long_piece) const {
  if (ids.tag == Ids::kPending) return jobs_[ids.index()].piece == long_piece;
  return std::memcmp(&spilled_[ids.index() + ids.count()], long_piece.data(), long_piece.size()) == 0;
}

void PieceCache::encode_misses(const PieceModel& model) {
  TokenId* room = scratch_.data();
  for (PieceModel::Job& job : jobs_) job.ids = std::exchange(room, room + job.piece.size());
  model.encode(jobs_);
  miss_count_ += misses_.size();
  for (size_t index = 0; index < misses_.size(); ++index) {
    const auto& [key, piece] = misses_[index];
    const PieceModel::Job& job = jobs_[index];
    found_[piece] = store({job.ids, job.count}, job.piece);
    Line& line = line_of(key);
    Slot& slot = line.recent.key == key ? line.recent : line.older;
    if (slot.key == key) slot.ids = found_[piece];
  }
}

/// `ids` are in scratch_, which can be read past their end.
PieceCache::Ids PieceCache::store(std::span<const TokenId> ids, std::string_view piece) {
  const bool is_long = piece.size() > PieceKey::kMaxBytes;
  if (!is_long && ids.size() <= Ids::kMaxInline) {
    const TokenId* all = ids.data();
    Ids inlined{.top_of_first = static_cast<uint8_t>(all[0] >> 16), .tag = static_cast<uint8_t>(ids.size())};
    uint32_t wide = 0;  // a bit for each id that its word cannot hold
#pragma GCC unroll 8
    for (size_t at = 0; at < Ids::kMaxInline; ++at) {
      inlined.words[at] = static_cast<uint16_t>(all[at]);
      wide |= uint32_t{at > 0 && all[at] > 0xFFFF} << at;
    }
    if (wide % (1U << ids.size()) == 0) return inlined;
  }
  const std::string_view bytes = is_long ? piece : "";
  const size_t offset = spilled_.size() - kSlack;
  spilled_.resize(spilled_.size() + ids.size() + divide_up(std::ssize(bytes), sizeof(TokenId)));
  TokenId* end = std::ranges::copy(ids, &spilled_[offset]).out;
  std::ranges::copy(bytes, reinterpret_cast<char*>(end));
  return Ids::indirect(Ids::kSpilled, offset, ids.size());
}

}  // namespace dew
