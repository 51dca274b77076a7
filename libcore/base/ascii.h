#pragma once

#include <string>
#include <string_view>

namespace dew {

/// Changes only A to Z, whatever the locale.
inline std::string ascii_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

}  // namespace dew
