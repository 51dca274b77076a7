#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/normalize/folding.h"

namespace dew {

/// The first stage of encoding: Hugging Face's normalizers, applied in order.
struct Normalizer {
  struct Step {
    enum class Kind : uint8_t { nfc, prepend, replace, fold };

    Kind kind;
    std::string pattern;  // what `replace` looks for; not empty
    std::string content;  // what `prepend` and `replace` write; not empty
    Folding folding;      // of `fold`

    bool operator==(const Step&) const = default;
  };

  static Normalizer nfc() { return {{{.kind = Step::Kind::nfc}}}; }

  bool empty() const { return steps.empty(); }
  bool is_nfc() const { return *this == nfc(); }

  /// The result is `text` itself, or lies in `buffer`. Nothing is prepended to text that `continues` other
  /// text.
  std::string_view apply(std::string_view text, bool continues, std::string& buffer) const;

  /// Whether the two characters around `offset` stay unchanged, whatever surrounds `text`. A `fold` keeps
  /// only the second, which is all that BERT's pre-tokenizer looks at.
  bool keeps_neighbours(std::string_view text, size_t offset) const;

  /// The normalizer of a tokenizer.json.
  std::string json() const;

  bool operator==(const Normalizer&) const = default;

  std::vector<Step> steps;  // `fold` is never beside `prepend` or `replace`, and NFC is never after those two
};

/// Appends `text` to `out`, with each `pattern` replaced by `content`.
void append_replaced(std::string& out, std::string_view text, std::string_view pattern,
                     std::string_view content);

}  // namespace dew
