#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "chat/jinja/budget.h"
#include "chat/jinja/program.h"

namespace dew::jinja {

/// Whether a byte came from users' text.
enum class Origin : char { trusted, data };

struct TextBuffer {
  std::string bytes;
  std::string origins;  // one for each byte
  size_t capacity = 0;
  Reservation memory;

  void reserve(size_t size);
};

/// An immutable string that knows the origin of each byte. Copies and parts share the bytes.
class Text {
 public:
  Text() = default;
  /// Borrows `bytes`, which must outlive the render.
  explicit Text(std::string_view bytes, Origin origin = Origin::trusted) : view_(bytes), origin_(origin) {}
  static Text copy_of(std::string_view bytes, Origin origin = Origin::trusted);

  std::string_view view() const { return view_; }
  size_t size() const { return view_.size(); }
  bool empty() const { return view_.empty(); }
  bool is_borrowed() const { return !buffer_; }

  Text substr(size_t begin, size_t size = std::string_view::npos) const;
  Origin origin_at(size_t index) const { return buffer_ ? Origin{origins()[index]} : origin_; }
  std::vector<Span> data_spans() const;

  /// Python's Markup, which the filter `safe` makes. It escapes for HTML whatever is added to it.
  bool is_markup() const { return is_markup_; }
  Text as_markup(bool is_markup) const;

  /// Takes time in proportion to `right` where `left` is itself the latest sum, as when a loop collects its
  /// output.
  friend Text operator+(const Text& left, const Text& right);

 private:
  friend class TextBuilder;
  explicit Text(TextBuffer&& buffer);
  std::string_view origins() const;
  void append_to(TextBuffer& buffer, size_t begin, size_t size) const;

  std::string_view view_ = "";
  std::shared_ptr<TextBuffer> buffer_;
  Origin origin_ = Origin::trusted;  // of every byte, where there is no buffer
  bool is_markup_ = false;
};

class TextBuilder {
 public:
  void append(const Text& text, size_t begin = 0, size_t size = std::string_view::npos);
  void append(std::string_view bytes, Origin origin = Origin::trusted) { append(Text(bytes, origin)); }
  size_t size() const { return buffer_.bytes.size(); }
  Text finish() { return Text(std::move(buffer_)); }

 private:
  TextBuffer buffer_;
};

}  // namespace dew::jinja
