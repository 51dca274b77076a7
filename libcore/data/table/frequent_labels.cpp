#include "data/table/frequent_labels.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <utility>

#include "base/error.h"

namespace dew {
namespace {

struct LabelTally {
  Word digest = 0;
  size_t column = 0;
  int64_t count = 0;
  int64_t first_row = 0;
};

class LabelCounter {
 public:
  explicit LabelCounter(const SortedTable& table) : table_(table), kept_(table.plan().readings.size()) {
    constexpr int64_t kBytesPerTally = 72;
    most_tallies_ = std::max<int64_t>(table.memory_bytes() / 4 / kBytesPerTally, 64);
    for (size_t column = 0; column < kept_.size(); ++column) {
      if (table.has_digests(column)) columns_.push_back(column);
    }
    result_.lost_any.resize(kept_.size());
  }

  FrequentLabels find(TrainingScan scan) && {
    for (bool has_more = !columns_.empty(); has_more; first_ += width_ + 1) {
      width_ = std::min(width_, std::numeric_limits<Word>::max() - first_);
      row_ = 0;
      scan([&](std::span<const Word> rows) { count(rows); });
      keep_frequent();
      has_more = first_ + width_ < std::numeric_limits<Word>::max();
    }
    for (const size_t column : columns_) {
      if (kept_[column].empty() && result_.lost_any[column]) {
        throw DataError(
            "{}: no label of '{}' occurs {} times in the training split; lower --min-count, or give it as "
            "COLUMN=N for other columns",
            table_.name(), table_.plan().schema.columns[column].name, table_.plan().caps[column].min_count);
      }
      for (const LabelTally& tally : kept_[column]) result_.digests.insert(tally.digest);
    }
    return std::move(result_);
  }

 private:
  bool is_in_range(Word digest) const { return digest - first_ <= width_; }

  void count(std::span<const Word> rows) {
    for (size_t start = 0; start < rows.size(); start += table_.width(), ++row_) {
      for (const size_t column : columns_) {
        const Word digest = rows[start + 1 + column];
        if (!is_in_range(digest)) continue;
        ++tallies_.try_emplace(digest, LabelTally{digest, column, 0, row_}).first->second.count;
      }
      while (std::ssize(tallies_) > most_tallies_) {
        width_ /= 2;
        std::erase_if(tallies_, [&](const auto& entry) { return !is_in_range(entry.first); });
      }
    }
  }

  void keep_frequent() {
    const std::vector<LabelCap>& caps = table_.plan().caps;
    for (const auto& [digest, tally] : tallies_) {
      if (tally.count >= caps[tally.column].min_count) {
        kept_[tally.column].push_back(tally);
      } else {
        result_.lost_any[tally.column] = true;
      }
    }
    tallies_.clear();
    for (const size_t column : columns_) {
      std::vector<LabelTally>& kept = kept_[column];
      const int64_t most =
          std::min(caps[column].max_labels, kMaxLabels + 1);  // one too many is refused later
      if (std::ssize(kept) <= most) continue;
      std::ranges::nth_element(kept, kept.begin() + most, {}, [](const LabelTally& tally) {
        return std::pair(-tally.count, tally.first_row);
      });
      kept.resize(most);
      result_.lost_any[column] = true;
    }
  }

  const SortedTable& table_;
  std::vector<size_t> columns_;
  int64_t most_tallies_ = 0;
  // This scan counts the digests from first_ to first_ + width_.
  Word first_ = kMissingWord + 1;
  Word width_ = std::numeric_limits<Word>::max();
  int64_t row_ = 0;
  std::unordered_map<Word, LabelTally> tallies_;
  std::vector<std::vector<LabelTally>> kept_;  // by column
  FrequentLabels result_;
};

}  // namespace

FrequentLabels find_frequent_labels(const SortedTable& table, TrainingScan scan) {
  return LabelCounter(table).find(scan);
}

}  // namespace dew
