#include "tokenizer/special_matcher.h"

#include <algorithm>
#include <utility>

namespace dew {

SpecialMatcher::SpecialMatcher(std::vector<Special> specials) : specials_(std::move(specials)) {
  for (const auto& [name, id] : specials_) {
    starts_name_[static_cast<uint8_t>(name.front())] = true;
    longest_name_ = std::max(longest_name_, name.size());
  }
  std::ranges::sort(specials_, {}, &Special::name);
}

std::optional<SpecialMatcher::Match> SpecialMatcher::find(std::string_view text, size_t from) const {
  if (specials_.empty()) return std::nullopt;
  for (size_t at = from; at < text.size(); ++at) {
    if (!starts_name_[static_cast<uint8_t>(text[at])]) continue;
    if (const std::optional<Match> match = match_at(text, at)) return match;
  }
  return std::nullopt;
}

std::optional<size_t> SpecialMatcher::start_reaching(std::string_view text, size_t offset,
                                                     size_t least_end) const {
  for (size_t at = offset - std::min(offset, longest_name_); at < offset; ++at) {
    const std::optional<Match> match = match_at(text, at);
    if (match && match->end >= least_end) return at;
  }
  return std::nullopt;
}

std::optional<SpecialMatcher::Match> SpecialMatcher::match_at(std::string_view text, size_t at) const {
  // The last name that sorts no later than the text either starts it, or shows how much of it can match.
  std::string_view rest = text.substr(at, longest_name_);
  while (!rest.empty()) {
    const auto after = std::ranges::upper_bound(
        specials_, rest, {}, [](const Special& special) { return std::string_view(special.name); });
    if (after == specials_.begin()) break;
    const Special& special = after[-1];
    if (rest.starts_with(special.name)) return Match{at, at + special.name.size(), special.id};
    rest = rest.substr(0, std::ranges::mismatch(rest, special.name).in1 - rest.begin());
  }
  return std::nullopt;
}

}  // namespace dew
