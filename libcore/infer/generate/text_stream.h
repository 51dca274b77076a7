#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace dew {

/// Turns the bytes of generated tokens into text that is safe to print as it comes. It holds back a
/// character that is not yet whole, and whatever may turn out to start a stop string.
class TextStream {
 public:
  /// `may_stop_at`, if given, says after how many bytes of text a stop string counts. Elsewhere it is text.
  explicit TextStream(std::vector<std::string> stops, std::function<bool(size_t)> may_stop_at = {})
      : stops_(std::move(stops)), may_stop_at_(std::move(may_stop_at)) {}

  /// Returns the text that is now certain. Bytes that cannot be UTF-8 become U+FFFD.
  std::string add(std::string_view bytes);

  /// Returns what was held back, once no more bytes will come.
  std::string finish();

  /// Whether a stop string has appeared. It, and all after it, is never returned.
  bool stopped() const { return stopped_; }

 private:
  void decode(bool is_last);
  std::string release(bool is_last);

  std::vector<std::string> stops_;
  std::function<bool(size_t)> may_stop_at_;
  size_t released_ = 0;  // bytes
  std::string bytes_;    // the start of one character
  std::string text_;     // whole characters that may start a stop string
  bool stopped_ = false;
};

}  // namespace dew
