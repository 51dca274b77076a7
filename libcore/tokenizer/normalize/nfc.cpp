#include "tokenizer/normalize/nfc.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <initializer_list>
#include <span>
#include <vector>

#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

enum class NfcRole : char {
  active = 'A',  // may be replaced, reordered, or joined to what comes before
  base = 'B',    // changes only when an active character follows
  inert = 'X',
};

/// Code points of one role, from `first` up to the next run. The last run is inert.
struct Run {
  char32_t first;
  char role;
};

// Only characters that this table names reach utf8proc, so its Unicode version changes no id.
constexpr std::initializer_list<Run> kRuns = {
#include "tokenizer/normalize/nfc_runs.inc"
};

NfcRole role_of(char32_t code) {
  static const std::vector<NfcRole> table = [] {
    std::vector<NfcRole> roles;
    NfcRole current = NfcRole::inert;
    for (const Run& run : kRuns) {
      roles.resize(run.first, current);
      current = static_cast<NfcRole>(run.role);
    }
    return roles;
  }();
  return code < table.size() ? table[code] : NfcRole::inert;
}

bool starts_active(std::string_view text) {
  return !text.empty() && role_of(first_character(text).code) == NfcRole::active;
}

/// The first active character from `at` on, or the end of `text`.
size_t find_active(std::string_view text, size_t at) {
  while (at < text.size()) {
    if (uint64_t word = 0; at + sizeof word <= text.size()) {
      std::memcpy(&word, text.data() + at, sizeof word);
      if ((word & 0x8080808080808080) == 0) {
        at += sizeof word;
        continue;
      }
    }
    const auto [code, bytes] = first_character(text.substr(at));
    if (role_of(code) == NfcRole::active) break;
    at += bytes;
  }
  return at;
}

using Codes = std::vector<utf8proc_int32_t>;

void append_composed(std::string& text, Codes& codes) {
  order_marks(codes);
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  // The UTF-8 is written over the code points, and needs one more for its NUL.
  codes.push_back(0);
  const utf8proc_ssize_t bytes = utf8proc_reencode(codes.data(), std::ssize(codes) - 1, options);
  text.append(reinterpret_cast<const char*>(codes.data()), bytes);
}

}  // namespace

std::string_view to_nfc(std::string_view text, std::string& buffer) {
  size_t at = find_active(text, 0);
  if (at == text.size()) return text;
  buffer.clear();
  Codes codes;
  size_t done = 0;
  for (; at < text.size(); at = find_active(text, at)) {
    if (at > 0) {
      const Utf8Character before = last_character(text.substr(0, at));
      if (role_of(before.code) == NfcRole::base) at -= before.bytes;
    }
    buffer.append(text.substr(done, at - done));
    codes.clear();
    while (codes.empty() || starts_active(text.substr(at))) {
      const auto [code, bytes] = first_character(text.substr(at));
      append_nfd(codes, code, /*is_compatibility=*/false);
      at += bytes;
    }
    append_composed(buffer, codes);
    done = at;
  }
  return buffer.append(text.substr(done));
}

bool nfc_keeps_neighbours(std::string_view text, size_t offset) {
  const std::string_view right = text.substr(offset);
  if (offset == 0 || right.size() < 2 * kMaxUtf8Bytes) return false;
  return role_of(last_character(text.substr(0, offset)).code) != NfcRole::active && !starts_active(right) &&
         !starts_active(right.substr(first_character(right).bytes));
}

bool is_nfc_inert(char32_t code) {
  return role_of(code) == NfcRole::inert;
}

void append_nfd(Codes& codes, char32_t code, bool is_compatibility) {
  if (!is_compatibility && is_nfc_inert(code)) return codes.push_back(static_cast<int32_t>(code));
  std::array<utf8proc_int32_t, 18> parts;  // U+FDFA has the longest
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_compatibility ? UTF8PROC_COMPAT : 0));
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(), parts.size(),
                                             options, nullptr);
  codes.insert(codes.end(), parts.begin(), parts.begin() + count);
}

/// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(Codes& codes) {
  const auto rank = [](utf8proc_int32_t code) {
    return is_nfc_inert(code) ? 0 : int{utf8proc_get_property(code)->combining_class};
  };
  for (auto begin = codes.begin(); begin != codes.end();) {
    const auto end = std::ranges::find(begin + 1, codes.end(), 0, rank);
    if (!std::ranges::is_sorted(begin, end, {}, rank)) std::ranges::stable_sort(begin, end, {}, rank);
    begin = end;
  }
}

}  // namespace dew
