#include "data/table/sort/row_sorter.h"

#include <algorithm>
#include <bit>
#include <compare>
#include <future>
#include <limits>
#include <utility>

#include "base/parallel.h"
#include "data/table/sort/word_sort.h"

namespace dew {
namespace {

/// The sequences' keys may take 1/kKeyShare of the memory. Their arrays double as they grow.
constexpr int64_t kKeyShare = 4;
constexpr int64_t kSequencesPerTask = 64;
constexpr int kRowBits = 32;

/// Faults memory in on all threads, each with huge pages of its own. On first use they would wait for the
/// same page.
template <class T>
void prefault_pages(T* begin, T* end) {
  constexpr int64_t kPageBytes = 4096;
  constexpr int64_t kPagesPerTask = 1024;
  auto* bytes = reinterpret_cast<volatile char*>(begin);
  parallel_blocks((end - begin) * int64_t{sizeof(T)} / kPageBytes, kPagesPerTask,
                  [&](int64_t first, int64_t past) {
                    for (int64_t page = first; page < past; ++page) bytes[page * kPageBytes] = 0;
                  });
}

}  // namespace

/// Sorted rows lie all over memory, so another thread gathers the next chunk of them while one is read.
class RowSorter::Cursor final : public RowCursor {
 public:
  explicit Cursor(const RowSorter& sorter)
      : sorter_(sorter),
        width_(sorter.options_.order.width),
        chunk_rows_(std::max<size_t>(
            std::min(kChunkBytes, sorter.options_.memory_bytes / 32) / sizeof(Word) / width_, 1)) {}

  bool next() override {
    if (passed_ == sorter_.sorted_codes_.size()) return false;
    entry_ = sorter_.starts_[passed_++];
    if (passed_ < sorter_.sorted_codes_.size())
      __builtin_prefetch(sorter_.keys_.key(sorter_.sorted_codes_[passed_]).data());
    return true;
  }

  std::string_view key() const override { return sorter_.keys_.key(sorter_.sorted_codes_[passed_ - 1]); }
  int64_t length() const override { return sorter_.starts_[passed_] - sorter_.starts_[passed_ - 1]; }

  void read(std::span<Word> rows) override {
    while (!rows.empty()) {
      if (entry_ >= current_.end) advance();
      const size_t count = std::min(rows.size(), (current_.end - entry_) * width_);
      std::copy_n(&current_.words[(entry_ - current_.begin) * width_], count, rows.begin());
      rows = rows.subspan(count);
      entry_ += count / width_;
    }
  }

 private:
  static constexpr int64_t kChunkBytes = 1 << 21;

  struct Chunk {
    size_t begin = 0;  // in entries_
    size_t end = 0;
    std::vector<Word> words;
  };

  void gather(size_t begin, Chunk& chunk) const {
    constexpr size_t kPrefetchDistance = 32;
    const std::span<const Word> entries =
        std::span(sorter_.entries_).subspan(begin, std::min(chunk_rows_, sorter_.entries_.size() - begin));
    const size_t width = width_;
    const auto row_at = [&, rows = sorter_.words_.data()](size_t index) {
      return rows + static_cast<uint32_t>(entries[index]) * width;
    };
    chunk.begin = begin;
    chunk.end = begin + entries.size();
    chunk.words.resize(entries.size() * width);
    Word* target = chunk.words.data();
    for (size_t index = 0; index < entries.size(); ++index) {
      __builtin_prefetch(row_at(std::min(index + kPrefetchDistance, entries.size() - 1)));
      const Word* row = row_at(index);
      for (size_t word = 0; word < width; ++word) *target++ = row[word];
    }
  }

  void advance() {
    if (gathering_.valid()) gathering_.get();
    if (entry_ >= following_.end) gather(entry_, following_);
    std::swap(current_, following_);
    if (thread_count() > 1 && current_.end < sorter_.entries_.size())
      gathering_ = std::async([this, begin = current_.end] { gather(begin, following_); });
  }

  const RowSorter& sorter_;
  size_t width_;
  size_t chunk_rows_;
  size_t passed_ = 0;  // sequences, including this one
  size_t entry_ = 0;
  Chunk current_;
  Chunk following_;
  std::future<void> gathering_;  // last, as its destructor waits
};

RowSorter::RowSorter(Options options) : options_(std::move(options)) {
  const auto row_bytes = static_cast<int64_t>((options_.order.width + 1) * sizeof(Word) + sizeof(uint32_t));
  const int64_t fitting = (options_.memory_bytes - options_.memory_bytes / kKeyShare) / row_bytes;
  most_rows_ = std::clamp<int64_t>(fitting, 1, std::numeric_limits<int32_t>::max());
  reserve(std::max<int64_t>(options_.expected_rows, 1));
}

/// Only address space. To grow from over half of the memory would take more than all of it for a moment.
void RowSorter::reserve(int64_t rows) {
  capacity_ = rows > most_rows_ / 2 ? most_rows_ : rows;
  words_.reserve(capacity_ * options_.order.width);
  sequences_.reserve(capacity_);
}

int64_t RowSorter::make_room() {
  const bool has_many_keys =
      static_cast<int64_t>(keys_.memory_bytes()) > options_.memory_bytes / kKeyShare / 2;
  if (std::ssize(sequences_) == most_rows_ || (has_many_keys && !sequences_.empty())) write_run();
  if (std::ssize(sequences_) == capacity_) reserve(4 * capacity_);
  return capacity_ - std::ssize(sequences_);
}

RowSorter::Block RowSorter::add(int64_t rows) {
  constexpr int64_t kWordsFaultedAtOnce = 1 << 21;
  const auto width = static_cast<int64_t>(options_.order.width);
  if (const int64_t needed = (std::ssize(sequences_) + rows) * width; needed > faulted_words_) {
    const int64_t end = std::min(needed + std::min(needed, kWordsFaultedAtOnce), capacity_ * width);
    prefault_pages(words_.data() + faulted_words_, words_.data() + end);
    faulted_words_ = end;
  }
  words_.resize(words_.size() + rows * width);
  sequences_.resize(sequences_.size() + rows);
  return {std::span(words_).last(rows * width), std::span(sequences_).last(rows)};
}

void RowSorter::finish() {
  if (runs_) {
    write_run();
    words_ = UnwrittenVector<Word>();
    entries_ = UnwrittenVector<Word>();
  } else {
    sort();
  }
  sequences_ = UnwrittenVector<uint32_t>();
}

std::unique_ptr<RowCursor> RowSorter::scan() const {
  if (runs_) return runs_->merge(options_.memory_bytes / 2);
  return std::make_unique<Cursor>(*this);
}

/// A counting sort, which leaves only the short sorts within each sequence.
bool RowSorter::group_by_sequence() {
  struct Part {
    std::vector<uint32_t> places;  // by code: its count, and then where its next row goes
    Word least = std::numeric_limits<Word>::max();
    Word most = 0;
  };
  const int64_t rows = std::ssize(sequences_);
  // The sort is stable, so their number changes no result. Their counts take at most a byte for each row.
  std::vector<Part> parts(std::clamp<int64_t>(rows / 4 / (keys_.size() + 1), 1, thread_count()));
  const auto visit_part = [&](int64_t part, const auto& visit) {
    const size_t width = options_.order.width;
    const uint32_t* codes = sequences_.data();
    const Word* words = words_.data();
    for (int64_t row = rows * part / std::ssize(parts), end = rows * (part + 1) / std::ssize(parts);
         row < end; ++row) {
      if (codes[row] != KeyTable::kNone) visit(row, codes[row], words[row * width]);
    }
  };
  parallel_for(std::ssize(parts), [&](int64_t index) {
    Part part{.places = std::vector<uint32_t>(keys_.size() + 1)};
    visit_part(index, [&](int64_t /*row*/, uint32_t code, Word order) {
      ++part.places[code];
      part.least = std::min(part.least, order);
      part.most = std::max(part.most, order);
    });
    parts[index] = std::move(part);
  });
  sorted_codes_ = keys_.sorted_codes();
  starts_.assign(1, 0);
  for (const uint32_t code : sorted_codes_) {
    uint32_t place = starts_.back();
    for (Part& part : parts) place += std::exchange(part.places[code], place);
    starts_.push_back(place);
  }
  entries_.clear();
  entries_.reserve(rows);
  entries_.resize(starts_.back());
  prefault_pages(entries_.data(), entries_.data() + entries_.size());
  const Word least = std::ranges::min_element(parts, {}, &Part::least)->least;
  const Word most = std::ranges::max_element(parts, {}, &Part::most)->most;
  const int shift = std::max(static_cast<int>(std::bit_width(most - least)) - kRowBits, 0);
  parallel_for(std::ssize(parts), [&](int64_t index) {
    visit_part(index, [=, entries = entries_.data(), places = parts[index].places.data()](
                          int64_t row, uint32_t code, Word order) {
      entries[places[code]++] = (order - least) >> shift << kRowBits | static_cast<Word>(row);
    });
  });
  return shift == 0 && options_.order.later_values == 0;
}

/// Sorts the entries that agree in their upper halves by the rows' whole order values.
void RowSorter::break_ties(std::span<Word> entries) const {
  const auto is_before = [&](Word first, Word second) {
    const auto row_of = [&](Word entry) {
      return &words_[static_cast<uint32_t>(entry) * options_.order.width];
    };
    const std::strong_ordering by_value = options_.order.compare(row_of(first), row_of(second));
    return std::is_eq(by_value) ? first < second : std::is_lt(by_value);
  };
  for (auto first = entries.begin(); first != entries.end();) {
    const auto last =
        std::find_if(first, entries.end(), [&](Word entry) { return (entry ^ *first) >> kRowBits != 0; });
    if (!std::is_sorted(first, last, is_before)) std::sort(first, last, is_before);
    first = last;
  }
}

void RowSorter::sort() {
  const bool entries_decide = group_by_sequence();
  parallel_blocks(std::ssize(sorted_codes_), kSequencesPerTask, [&](int64_t begin, int64_t end) {
    WordSorter sorter;
    for (int64_t sequence = begin; sequence < end; ++sequence) {
      const std::span<Word> entries =
          std::span(entries_).subspan(starts_[sequence], starts_[sequence + 1] - starts_[sequence]);
      sorter.sort(entries);
      if (!entries_decide) break_ties(entries);
    }
  });
}

void RowSorter::write_run() {
  if (!runs_) runs_.emplace(options_.create_scratch(), options_.order);
  sort();
  Cursor cursor(*this);
  runs_->add(cursor);
  words_.clear();
  sequences_.clear();
  keys_ = {};
}

}  // namespace dew
