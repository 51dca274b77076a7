#include "base/nearest.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace dew {
namespace {

/// Replacing a letter costs as much as dropping one and adding one, so "n_layer" is nearest to "layers".
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 2);
      diagonal = std::exchange(row[column], std::min({replaced, row[column] + 1, row[column - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string nearest_word(std::string_view word, std::span<const std::string> candidates, double furthest) {
  std::string nearest;
  double least = furthest;
  for (const std::string& candidate : candidates) {
    // Relative to the lengths, or the shortest candidate would win for every unfamiliar word.
    const double distance = static_cast<double>(edit_distance(word, candidate)) /
                            static_cast<double>(word.size() + candidate.size() + 1);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

}  // namespace dew
