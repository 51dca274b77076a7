#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Normalization Forms C and D as Hugging Face's tokenizers applies them, which is by Unicode 9.0. Newer
// characters stay as they are, and so do bytes that are not UTF-8.
namespace dew {

/// The result is `text` itself, or lies in `buffer`.
std::string_view to_nfc(std::string_view text, std::string& buffer);

/// Whether NFC leaves the two characters around `offset` unchanged, whatever surrounds `text`. `offset` lies
/// between two characters.
bool nfc_keeps_neighbours(std::string_view text, size_t offset);

/// Whether neither form changes `code`, or anything across it.
bool is_nfc_inert(char32_t code);

/// Appends the decomposition of `code`, whose marks are not yet in order. Set `is_compatibility` only for a
/// character that has that trait.
void append_nfd(std::vector<int32_t>& codes, char32_t code, bool is_compatibility);

/// The canonical ordering, which completes NFD.
void order_marks(std::vector<int32_t>& codes);

}  // namespace dew
