#include "tokenizer/unicode/traits.h"

#include <algorithm>
#include <initializer_list>

#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

/// Code points with the same bits, from `first` up to the next run.
struct TraitRun {
  char32_t first;
  char bits;
};

constexpr std::initializer_list<TraitRun> kTraitRuns = {
#include "tokenizer/unicode/trait_runs.inc"
};

/// The capitals from `first` up to the next range are `offset` away from their lower case.
struct LowercaseRange {
  char32_t first;
  int32_t offset;
};

constexpr std::initializer_list<LowercaseRange> kLowercaseRanges = {
#include "tokenizer/unicode/lowercase_ranges.inc"
};

}  // namespace

CharacterTraits::CharacterTraits() {
  bits_.reserve(kCodePoints);
  uint8_t current = 0;
  for (const TraitRun& run : kTraitRuns) {
    bits_.resize(run.first, current);
    current = static_cast<uint8_t>(run.bits);
  }
  bits_.resize(kCodePoints, current);
}

const CharacterTraits& CharacterTraits::table() {
  static const CharacterTraits kTable;
  return kTable;
}

char32_t lower_case_of(char32_t capital) {
  return capital + std::ranges::upper_bound(kLowercaseRanges, capital, {}, &LowercaseRange::first)[-1].offset;
}

}  // namespace dew
