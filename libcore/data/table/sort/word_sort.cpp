#include "data/table/sort/word_sort.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace dew {

void WordSorter::sort(std::span<Word> words) {
  constexpr size_t kFewestWords = 8;
  constexpr size_t kMostWords = 1 << 16;  // which bounds the scratch memory
  if (std::ranges::is_sorted(words)) return;
  if (words.size() < kFewestWords || words.size() > kMostWords) return std::sort(words.begin(), words.end());
  Word least = words.front();
  Word most = least;
  for (const Word word : words) {
    least = std::min(least, word);
    most = std::max(most, word);
  }
  const int shift = std::max(
      static_cast<int>(std::bit_width(most - least)) - static_cast<int>(std::bit_width(words.size())) - 1, 0);
  const auto bucket_of = [&](Word word) { return (word >> shift) - (least >> shift); };
  copy_.assign(words.begin(), words.end());
  places_.assign(bucket_of(most) + 2, 0);
  for (const Word word : copy_) ++places_[bucket_of(word) + 1];
  std::partial_sum(places_.begin(), places_.end(), places_.begin());
  for (const Word word : copy_) words[places_[bucket_of(word)]++] = word;
  for (auto at = words.begin(); (at = std::is_sorted_until(at, words.end())) != words.end();) {
    const Word bucket = bucket_of(*at);
    const auto first = words.begin() + (bucket == 0 ? 0 : places_[bucket - 1]);
    at = words.begin() + places_[bucket];
    std::sort(first, at);
  }
}

}  // namespace dew
