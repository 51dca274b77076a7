#include "constraint/token_mask.h"

#include <bit>

namespace dew {

std::span<const float> TokenMask::select(std::span<const float> values, std::vector<float>& memory) const {
  memory.resize(values.size());
  float* end = memory.data();
  for (size_t index = 0; index < words_.size(); ++index) {
    const float* block = values.data() + index * kWordBits;
    // Inside a string nearly all are allowed, so runs are copied whole.
    for (uint64_t word = words_[index]; word != 0;) {
      const int first = std::countr_zero(word);
      const int count = std::countr_one(word >> first);
      if (count == 1) {
        *end++ = block[first];
      } else {
        end = std::copy_n(block + first, count, end);
      }
      word &= word + (uint64_t{1} << first);  // the carry clears the run
    }
  }
  return {memory.data(), end};
}

TokenId TokenMask::nth(int64_t place) const {
  size_t index = 0;
  for (; std::popcount(words_[index]) <= place; ++index) place -= std::popcount(words_[index]);
  uint64_t word = words_[index];
  for (; place > 0; --place) word &= word - 1;
  return static_cast<TokenId>(index * kWordBits + std::countr_zero(word));
}

}  // namespace dew
