#include "chat/jinja/text.h"

#include <algorithm>

namespace dew::jinja {

void TextBuffer::reserve(size_t size) {
  if (size <= capacity) return;
  constexpr size_t kSmallest = 128;
  const size_t grown = std::max(2 * size, kSmallest);
  memory.add(2 * (grown - capacity));
  bytes.reserve(grown);
  origins.reserve(grown);
  capacity = grown;
}

Text::Text(TextBuffer&& buffer) {
  if (buffer.bytes.empty()) return;
  buffer_ = std::make_shared<TextBuffer>(std::move(buffer));
  view_ = buffer_->bytes;
}

Text Text::copy_of(std::string_view bytes, Origin origin) {
  TextBuilder copy;
  copy.append(bytes, origin);
  return copy.finish();
}

Text Text::substr(size_t begin, size_t size) const {
  Text part = *this;
  part.view_ = view_.substr(begin, size);
  return part;
}

Text Text::as_markup(bool is_markup) const {
  Text marked = *this;
  marked.is_markup_ = is_markup;
  return marked;
}

std::string_view Text::origins() const {
  return std::string_view(buffer_->origins).substr(view_.data() - buffer_->bytes.data(), size());
}

std::vector<Span> Text::data_spans() const {
  std::vector<Span> spans;
  if (!buffer_) {
    if (origin_ == Origin::data && !empty()) spans.push_back({0, size()});
    return spans;
  }
  const auto find = [all = origins()](Origin origin, size_t from) {
    return std::min(all.find(static_cast<char>(origin), from), all.size());
  };
  for (size_t begin = find(Origin::data, 0); begin < size(); begin = find(Origin::data, spans.back().end))
    spans.push_back({begin, find(Origin::trusted, begin)});
  return spans;
}

void Text::append_to(TextBuffer& buffer, size_t begin, size_t size) const {
  charge_bytes(size);
  buffer.bytes.append(view_, begin, size);
  if (buffer_) {
    buffer.origins.append(origins(), begin, size);
  } else {
    buffer.origins.append(size, static_cast<char>(origin_));
  }
}

Text operator+(const Text& left, const Text& right) {
  TextBuffer* shared = left.buffer_.get();
  const size_t size = left.size() + right.size();
  // Other texts see only bytes that are already there, so appending within the capacity changes none of them.
  if (shared != nullptr && left.view_.data() + left.size() == shared->bytes.data() + shared->bytes.size() &&
      shared->bytes.size() + right.size() <= shared->capacity) {
    right.append_to(*shared, 0, right.size());
    Text sum = left.as_markup(false);
    sum.view_ = {left.view_.data(), size};
    return sum;
  }
  TextBuffer buffer;
  buffer.reserve(size);
  left.append_to(buffer, 0, left.size());
  right.append_to(buffer, 0, right.size());
  return Text(std::move(buffer));
}

void TextBuilder::append(const Text& text, size_t begin, size_t size) {
  size = std::min(size, text.size() - begin);
  buffer_.reserve(buffer_.bytes.size() + size);
  text.append_to(buffer_, begin, size);
}

}  // namespace dew::jinja
