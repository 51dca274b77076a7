#include "infer/generate/text_stream.h"

#include <algorithm>
#include <array>

#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

constexpr char32_t kReplacementCharacter = 0xFFFD;

/// Whether more bytes could make `start` one character. A lead byte may allow only high or only low second
/// bytes, so both kinds of ending are tried.
bool is_unfinished(std::string_view start) {
  return std::ranges::any_of(std::array{"\x80\x80\x80", "\xbf\xbf\xbf"}, [&](const char* ending) {
    return first_character(std::string(start) + ending).bytes > std::ssize(start);
  });
}

/// How many invalid bytes at the start of `text` one U+FFFD replaces.
size_t broken_bytes(std::string_view text) {
  size_t count = 1;
  while (count < text.size() && is_unfinished(text.substr(0, count + 1))) ++count;
  return count;
}

/// The length of the longest suffix of `text` that is a prefix of `stop`.
size_t overlap(std::string_view text, std::string_view stop) {
  size_t length = std::min(text.size(), stop.size());
  while (!text.ends_with(stop.substr(0, length))) --length;
  return length;
}

}  // namespace

std::string TextStream::add(std::string_view bytes) {
  if (stopped_) return "";
  bytes_ += bytes;
  decode(/*is_last=*/false);
  return release(/*is_last=*/false);
}

std::string TextStream::finish() {
  if (stopped_) return "";
  decode(/*is_last=*/true);
  return release(/*is_last=*/true);
}

void TextStream::decode(bool is_last) {
  std::string_view rest = bytes_;
  while (!rest.empty()) {
    const Utf8Character character = first_character(rest);
    if (character.code != kStrayByte) {
      text_ += rest.substr(0, character.bytes);
      rest.remove_prefix(character.bytes);
      continue;
    }
    const size_t broken = broken_bytes(rest);
    if (!is_last && broken == rest.size() && is_unfinished(rest)) break;
    append_utf8(text_, kReplacementCharacter);
    rest.remove_prefix(broken);
  }
  bytes_.erase(0, bytes_.size() - rest.size());
}

std::string TextStream::release(bool is_last) {
  size_t match = std::string::npos;
  size_t held = 0;
  for (const std::string& stop : stops_) {
    size_t found = text_.find(stop);
    while (may_stop_at_ && found != std::string::npos && !may_stop_at_(released_ + found))
      found = text_.find(stop, found + 1);
    match = std::min(match, found);
    if (!is_last) held = std::max(held, overlap(text_, stop));
  }
  stopped_ = match != std::string::npos;
  std::string certain = text_.substr(0, stopped_ ? match : text_.size() - held);
  text_.erase(0, certain.size());
  released_ += certain.size();
  return certain;
}

}  // namespace dew
