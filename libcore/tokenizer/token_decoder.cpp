#include "tokenizer/token_decoder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "tokenizer/formats/json_string.h"
#include "tokenizer/normalize/normalizer.h"
#include "tokenizer/vocabulary.h"

namespace dew {
namespace {

using DecoderKind = TokenDecoder::Step::Kind;

std::string decoder_step_json(const TokenDecoder::Step& step) {
  if (step.kind == DecoderKind::byte_level)
    return R"({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true})";
  if (step.kind == DecoderKind::byte_fallback) return R"({"type": "ByteFallback"})";
  if (step.drops_in_first) {
    return fmt::format(R"({{"type": "Metaspace", "replacement": {}, "prepend_scheme": "always"}})",
                       json_string(step.pattern));
  }
  return fmt::format(R"({{"type": "Replace", "pattern": {{"String": {}}}, "content": {}}})",
                     json_string(step.pattern), json_string(step.content));
}

/// Hugging Face cleans up each token alone, with the space before it.
std::string word_piece_bytes(const TokenDecoder::Step& step, std::string bytes, bool is_first) {
  constexpr auto kCleanups =
      std::to_array<std::pair<std::string_view, std::string_view>>({{" .", "."},
                                                                    {" ?", "?"},
                                                                    {" !", "!"},
                                                                    {" ,", ","},
                                                                    {" ' ", "'"},
                                                                    {" n't", "n't"},
                                                                    {" 'm", "'m"},
                                                                    {" do not", " don't"},
                                                                    {" 's", "'s"},
                                                                    {" 've", "'ve"},
                                                                    {" 're", "'re"}});
  if (!is_first) bytes = bytes.starts_with(step.pattern) ? bytes.substr(step.pattern.size()) : " " + bytes;
  for (const auto& [pattern, content] : kCleanups) {
    if (!step.cleans_up || bytes.find(pattern) == std::string::npos) continue;
    std::string replaced;
    append_replaced(replaced, bytes, pattern, content);
    bytes.swap(replaced);
  }
  return bytes;
}

}  // namespace

TokenDecoder TokenDecoder::sentencepiece(const std::string& mark, bool strips_prefix) {
  return {.steps = {{.kind = DecoderKind::replace, .pattern = mark, .content = " "},
                    {.kind = DecoderKind::byte_fallback}},
          .stripped_spaces = strips_prefix ? 1 : 0};
}

std::string TokenDecoder::bytes_of(std::string_view spelling, bool is_first) const {
  std::string bytes(spelling);
  for (const Step& step : steps) {
    switch (step.kind) {
      case DecoderKind::byte_level:
        if (std::optional<std::string> spelled = from_byte_level(bytes)) bytes = *std::move(spelled);
        break;
      case DecoderKind::byte_fallback:
        if (const int byte = fallback_byte(bytes); byte >= 0) bytes.assign(1, static_cast<char>(byte));
        break;
      case DecoderKind::word_piece: bytes = word_piece_bytes(step, std::move(bytes), is_first); break;
      case DecoderKind::replace: {
        std::string replaced;
        append_replaced(replaced, bytes, step.pattern, is_first && step.drops_in_first ? "" : step.content);
        bytes.swap(replaced);
      }
    }
  }
  return bytes;
}

bool TokenDecoder::changes_first_token() const {
  return std::ranges::any_of(
      steps, [](const Step& step) { return step.drops_in_first || step.kind == DecoderKind::word_piece; });
}

std::string TokenDecoder::json() const {
  if (steps.size() == 1 && stripped_spaces == 0) return decoder_step_json(steps.front());
  std::vector<std::string> parts(steps.size());
  std::ranges::transform(steps, parts.begin(), decoder_step_json);
  parts.emplace_back(R"({"type": "Fuse"})");
  if (stripped_spaces > 0) {
    parts.push_back(
        fmt::format(R"({{"type": "Strip", "content": " ", "start": {}, "stop": 0}})", stripped_spaces));
  }
  return fmt::format(R"({{"type": "Sequence", "decoders": [{}]}})", fmt::join(parts, ", "));
}

int fallback_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return -1;
  uint8_t byte = 0;
  return std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5] ? byte : -1;
}

std::string fallback_spelling(int byte) {
  return fmt::format("<0x{:02X}>", byte);
}

}  // namespace dew
