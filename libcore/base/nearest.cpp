#include "base/nearest.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/ascii.h"

namespace dew {
namespace {

/// Edit distance divided by the two words' total length.
constexpr double kMaxSuggestionDistance = 0.35;
constexpr size_t kLongWordLetters = 9;

/// An edit inserts, deletes or replaces a letter, or swaps two adjacent ones.
bool is_within_edits(std::string_view typed, std::string_view meant, int edits) {
  const auto common = static_cast<size_t>(std::ranges::mismatch(typed, meant).in1 - typed.begin());
  typed.remove_prefix(common);
  meant.remove_prefix(common);
  if (typed.empty() || meant.empty()) return std::cmp_less_equal(typed.size() + meant.size(), edits);
  if (edits == 0) return false;
  const auto after = [&](size_t in_typed, size_t in_meant) {
    return is_within_edits(typed.substr(in_typed), meant.substr(in_meant), edits - 1);
  };
  const bool is_swap = typed.size() > 1 && meant.size() > 1 && typed[0] == meant[1] && typed[1] == meant[0];
  return after(1, 0) || after(0, 1) || after(1, 1) || (is_swap && after(2, 2));
}

/// Replacing a letter costs as much as dropping one and adding one, so "n_layer" is nearest to "layers".
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char character : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replaced = diagonal + (character == to[column - 1] ? 0 : 2);
      diagonal = std::exchange(row[column], std::min({replaced, row[column] + 1, row[column - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string nearest_word(std::string_view word, std::span<const std::string> candidates) {
  std::string nearest;
  double least = kMaxSuggestionDistance;
  for (const std::string& candidate : candidates) {
    // Relative to the lengths, or the shortest candidate would win for every unfamiliar word.
    const double distance =
        static_cast<double>(edit_distance(ascii_lower_case(word), ascii_lower_case(candidate))) /
        static_cast<double>(word.size() + candidate.size() + 1);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

bool is_typo_of(std::string_view word, std::string_view meant) {
  const auto letters_of = [](std::string_view text) {
    std::string letters = ascii_lower_case(text);
    std::erase_if(letters,
                  [](char character) { return character == '_' || character == '-' || character == ' '; });
    return letters;
  };
  const std::string letters = letters_of(meant);
  return is_within_edits(letters_of(word), letters, letters.size() >= kLongWordLetters ? 2 : 1);
}

}  // namespace dew
