#include "tokenizer/normalize/folding.h"

#include <utf8proc.h>

#include <array>
#include <vector>

#include "tokenizer/normalize/nfc.h"
#include "tokenizer/unicode/traits.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

/// By byte: what an ASCII character becomes, or 0 for one that is removed and for all other bytes.
using AsciiFolding = std::array<char, 256>;

constexpr AsciiFolding ascii_folding(bool cleans, bool lowercases) {
  AsciiFolding table{};
  for (int byte = 0; byte < 0x80; ++byte) {
    int folded = lowercases && byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
    if (cleans && (byte < ' ' || byte == 0x7F))
      folded = byte == '\t' || byte == '\n' || byte == '\r' ? ' ' : 0;
    table[byte] = static_cast<char>(folded);
  }
  return table;
}

constexpr std::array kAsciiFoldings = {ascii_folding(false, false), ascii_folding(false, true),
                                       ascii_folding(true, false), ascii_folding(true, true)};

char32_t replacing_stray(char32_t code) {
  return code == kStrayByte ? U'\uFFFD' : code;
}

/// The parts that come before marks are put in order.
void append_expanded(const Folding& folding, char32_t code, uint8_t traits, std::vector<int32_t>& codes) {
  if (folding.cleans && (traits & CharacterTraits::control) != 0) return;
  if (folding.cleans && (traits & CharacterTraits::space) != 0) return codes.push_back(' ');
  const bool is_spaced = folding.spaces_chinese && (traits & CharacterTraits::chinese) != 0;
  if (is_spaced) codes.push_back(' ');
  if (folding.decomposition == Folding::Decomposition::none) {
    codes.push_back(static_cast<int32_t>(code));
  } else {
    append_nfd(codes, code,
               folding.decomposition == Folding::Decomposition::compatibility &&
                   (traits & CharacterTraits::compatibility) != 0);
  }
  if (is_spaced) codes.push_back(' ');
}

/// The other parts. `out` has room for kMaxUtf8Bytes for each code point.
char* write_folded(const Folding& folding, const std::vector<int32_t>& codes, char* out) {
  const CharacterTraits& traits = CharacterTraits::table();
  const auto write = [&](char32_t code) {
    out +=
        utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), reinterpret_cast<utf8proc_uint8_t*>(out));
  };
  uint8_t stripped = 0;
  if (folding.stripped == Folding::Marks::nonspacing) stripped = CharacterTraits::nonspacing;
  if (folding.stripped == Folding::Marks::all) stripped = CharacterTraits::mark;
  for (const char32_t code : codes) {
    if ((traits[code] & stripped) != 0) continue;
    const bool is_lowered = folding.lowercases && (traits[code] & CharacterTraits::capital) != 0;
    write(is_lowered ? lower_case_of(code) : code);
    if (is_lowered && code == U'\u0130') write(U'\u0307');
  }
  return out;
}

}  // namespace

std::string Folding::apply(std::string_view text) const {
  const AsciiFolding& ascii = kAsciiFoldings[(cleans ? 2 : 0) + (lowercases ? 1 : 0)];
  const CharacterTraits& traits = CharacterTraits::table();
  std::string folded(text.size(), '\0');  // always has a byte of room for each byte that is left
  char* out = folded.data();
  std::vector<int32_t> codes;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at < end;) {
    for (char byte = 0; at < end && (byte = ascii[static_cast<uint8_t>(*at)]) != 0; ++at) *out++ = byte;
    // Marks are put in order across a removed control, so that belongs to the run too.
    codes.clear();
    while (at < end && ascii[static_cast<uint8_t>(*at)] == 0) {
      const Utf8Character character = first_character({at, end});
      const char32_t code = replacing_stray(character.code);
      append_expanded(*this, code, traits[code], codes);
      at += character.bytes;
    }
    if (decomposition != Decomposition::none) order_marks(codes);
    const size_t written = out - folded.data();
    const size_t room = written + kMaxUtf8Bytes * codes.size() + (end - at);
    if (room > folded.size()) folded.resize(room + room / 4);
    out = write_folded(*this, codes, folded.data() + written);
  }
  folded.resize(out - folded.data());
  return folded;
}

bool Folding::keeps_character(std::string_view text, size_t offset) const {
  const char32_t code = replacing_stray(first_character(text.substr(offset)).code);
  uint8_t changed = CharacterTraits::control | CharacterTraits::nonspacing | CharacterTraits::mark |
                    CharacterTraits::capital;
  if (decomposition == Decomposition::compatibility) changed |= CharacterTraits::compatibility;
  return (CharacterTraits::table()[code] & changed) == 0 && is_nfc_inert(code);
}

}  // namespace dew
