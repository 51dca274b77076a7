#include "data/table/split_sequences.h"

#include <algorithm>

namespace dew {
namespace {

/// Iterates over a split's pieces.
class PieceCursor {
 public:
  explicit PieceCursor(const TableSplit& split) : split_(&split) {}

  /// Null at the end.
  const TableSplit::Piece* current() {
    constexpr int64_t kPiecesPerRead = 1 << 12;
    if (index_ == split_->pieces()) return nullptr;
    if (index_ == first_ + std::ssize(pieces_)) {
      first_ = index_;
      pieces_ = split_->read_pieces(first_, std::min(kPiecesPerRead, split_->pieces() - first_));
    }
    return &pieces_[index_ - first_];
  }

  void advance() { ++index_; }

  /// Moves on to the piece with this id. Null where there is none.
  const TableSplit::Piece* seek(const std::string& id) {
    while (current() != nullptr && split_->is_before(current()->id, id)) advance();
    return current() != nullptr && current()->id == id ? current() : nullptr;
  }

 private:
  const TableSplit* split_;
  std::vector<TableSplit::Piece> pieces_;
  int64_t first_ = 0;  // the index of pieces_.front()
  int64_t index_ = 0;
};

}  // namespace

SplitSequences::SplitSequences(const TableSplit& split) {
  std::vector<PieceCursor> earlier;
  for (const auto& other : split.earlier()) {
    parts_.push_back({.split = other.get()});
    earlier.emplace_back(*other);
  }
  parts_.push_back({.split = &split});
  for (PieceCursor own(split); own.current() != nullptr; own.advance()) {
    for (size_t part = 0; part < parts_.size(); ++part) {
      const TableSplit::Piece* piece =
          part < earlier.size() ? earlier[part].seek(own.current()->id) : own.current();
      parts_[part].extents.push_back(piece == nullptr ? Extent() : Extent{piece->first_event, piece->events});
    }
  }
}

int64_t SplitSequences::history(int64_t sequence) const {
  int64_t events = 0;
  for (size_t part = 0; part + 1 < parts_.size(); ++part) events += parts_[part].extents[sequence].events;
  return events;
}

void SplitSequences::read(int64_t sequence, int64_t begin, int64_t end, Events& events, int64_t at) const {
  int64_t start = 0;  // the position of the part's first event
  for (const Part& part : parts_) {
    const Extent& extent = part.extents[sequence];
    const int64_t first = std::max(begin, start);
    const int64_t count = std::min(end, start + extent.events) - first;
    if (count > 0)
      part.split->read_events(extent.first_event + first - start, count, events, at + first - begin);
    start += extent.events;
  }
}

std::vector<std::vector<Hole>> SplitSequences::holes() const {
  std::vector<std::vector<Hole>> found(count());
  std::vector<int64_t> starts(count());  // the position of the part's first event
  for (const Part& part : parts_) {
    const std::vector<Hole> all = part.split->read_holes();
    for (size_t sequence = 0; const auto& [first_event, events] : part.extents) {
      for (Hole hole : holes_among(all, first_event, first_event + events)) {
        hole.event += starts[sequence] - first_event;
        if (hole.event > 0) found[sequence].push_back(hole);
      }
      starts[sequence++] += events;
    }
  }
  return found;
}

}  // namespace dew
