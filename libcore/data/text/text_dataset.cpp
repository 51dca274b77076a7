#include "data/text/text_dataset.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "data/store/array_scan.h"
#include "data/store/dataset_folder.h"
#include "data/text/windows.h"

namespace dew {
namespace {

constexpr int64_t kIdsPerRead = 8192;

[[noreturn]] void throw_misplaced(const ArrayReader& ends, int64_t document, int64_t end) {
  throw_damaged(ends.file_of(document), fmt::format("document {} cannot end at id {}", document, end));
}

[[noreturn]] void throw_misplaced_window(const ArrayReader& ends, int64_t window, int64_t end) {
  throw_damaged(ends.file_of(window), fmt::format("window {} cannot end at id {}", window, end));
}

void check_weight(const ArrayReader& weights, uint8_t weight, int64_t position) {
  if (weight > 1) throw_damaged(weights.file_of(position), fmt::format("it holds the weight {}", weight));
}

}  // namespace

TextSplit::TextSplit(const Path& folder, const Manifest& manifest, const Manifest::SplitEntry& entry,
                     const Tokenizer& tokenizer)
    : Split(folder, entry.name, manifest.context, entry.bytes()),
      eos_starts_next_(manifest.has_eos && !manifest.has_bos),
      bos_(manifest.has_bos ? tokenizer.bos().value_or(kNoToken) : kNoToken),
      bos_is_eos_(manifest.has_eos && tokenizer.eos() == bos_),
      holds_pairs_(manifest.holds_pairs()),
      stride_(entry.stride),
      windows_(entry.windows),
      vocab_size_(tokenizer.vocab_size()),
      ids_(folder, entry.ids),
      document_ends_(folder, entry.document_ends) {
  if (const auto& chat = entry.chat) {
    chat_ = ChatArrays{{folder, chat->weights}, {folder, chat->window_ends}, chat->longest_window};
  }
}

TextSplit::Extent TextSplit::extent_of(int64_t window) const {
  if (!chat_) return {window * stride_, std::min(context() + 1, elements() - window * stride_)};
  std::array<int64_t, 2> ends{};  // of the window before, and of this one
  const size_t stored = window == 0 ? 1 : 2;
  chat_->window_ends.read(std::max<int64_t>(window - 1, 0), writable_bytes_of(std::span(ends).last(stored)));
  const auto [first, end] = ends;
  if (first < 0 || end < first || end > elements() || end - first < kMinWindowIds ||
      end - first > chat_->longest_window) {
    throw_misplaced_window(chat_->window_ends, window, end);
  }
  return {first, end - first};
}

int64_t TextSplit::pieces(int64_t length) const {
  const int64_t last = windows_ - 1;  // the only one that may be padded
  return last * divide_up(context(), length) + divide_up(extent_of(last).count - 1, length);
}

int64_t TextSplit::read(int64_t window, std::span<TokenId> ids, std::span<float> weights) const {
  if (window < 0 || window >= windows_ || std::ssize(ids) != context() + 1 || weights.size() != ids.size()) {
    throw InternalError("window {} of {} read into {} ids and {} weights, at context {}", window, windows_,
                        ids.size(), weights.size(), context());
  }
  const auto [first, count] = extent_of(window);
  read_ids(first, ids.first(count));
  std::ranges::fill(ids.subspan(count), 0);
  std::ranges::fill(weights, 0.0F);
  read_weights(first + 1, weights.subspan(1, count - 1));
  for (int64_t at = 1; bos_ != kNoToken && at < count; ++at) {
    // If BOS and EOS are one token, the first of a pair is the EOS.
    if (ids[at] == bos_ && (!bos_is_eos_ || ids[at - 1] == bos_)) weights[at] = 0;
  }
  return count;
}

void TextSplit::read_conversation(int64_t first, std::span<TokenId> ids, std::span<float> weights) const {
  read_ids(first, ids);
  read_weights(first, weights);
  weights.front() = 0;
}

void TextSplit::read_weights(int64_t first, std::span<float> weights) const {
  if (!chat_) {
    std::ranges::fill(weights, 1.0F);
    return;
  }
  std::array<uint8_t, kIdsPerRead> buffer{};
  for (int64_t done = 0; done < std::ssize(weights);) {
    const auto stored = std::span(buffer).first(std::min(kIdsPerRead, std::ssize(weights) - done));
    chat_->weights.read(first + done, writable_bytes_of(stored));
    for (const uint8_t weight : stored) {
      check_weight(chat_->weights, weight, first + done);
      weights[done++] = weight;
    }
  }
}

void TextSplit::read_ids(int64_t first, std::span<TokenId> ids) const {
  const int64_t count = std::ssize(ids);
  if (ids_.array().element_bytes == sizeof(TokenId)) {
    ids_.read(first, writable_bytes_of(ids));
  } else {
    std::array<uint16_t, kIdsPerRead> buffer{};
    for (int64_t done = 0; done < count; done += kIdsPerRead) {
      const auto narrow = std::span(buffer).first(std::min(kIdsPerRead, count - done));
      ids_.read(first + done, writable_bytes_of(narrow));
      std::ranges::copy(narrow, ids.begin() + done);
    }
  }
  for (int64_t index = 0; index < count; ++index) check_id(ids[index], first + index);
}

void TextSplit::check_id(uint32_t id, int64_t position) const {
  if (id < vocab_size_) return;
  throw_damaged(ids_.file_of(position),
                fmt::format("it holds the id {}, but the vocabulary has {}", id, vocab_size_));
}

std::vector<int64_t> TextSplit::isolate_documents(int64_t window, std::span<float> weights) const {
  const Extent extent = extent_of(window);
  const int64_t first = extent.first;
  const auto next_start = [&](int64_t document) {
    return document_end(document) - (eos_starts_next_ ? 1 : 0) - first;
  };
  int64_t document = 0;  // the first whose successor starts inside the window
  for (int64_t past = documents(); document < past;) {
    const int64_t middle = std::midpoint(document, past);
    if (next_start(middle) > 0) {
      past = middle;
    } else {
      document = middle + 1;
    }
  }
  std::vector<int64_t> openings;
  for (; document < documents(); ++document) {
    const int64_t place = next_start(document);
    if (place > context() || (chat_ && place >= extent.count)) break;
    if (place <= 0) throw_damaged(document_ends_.file_of(document), "its documents are out of order");
    if (!eos_starts_next_) weights[place] = 0;
    openings.push_back(place);
  }
  return openings;
}

int64_t TextSplit::document_end(int64_t document) const {
  int64_t end = 0;
  document_ends_.read(document, writable_bytes_of(std::span(&end, 1)));
  if (end < 0 || end > elements()) throw_misplaced(document_ends_, document, end);
  return end;
}

void TextSplit::verify(Progress& progress) const {
  const auto visit_id = [&](uint32_t id, int64_t position) { check_id(id, position); };
  if (ids_.array().element_bytes == sizeof(uint16_t)) {
    scan_array<uint16_t>(ids_, progress, visit_id);
  } else {
    scan_array<uint32_t>(ids_, progress, visit_id);
  }
  int64_t previous = 0;
  scan_array<int64_t>(document_ends_, progress, [&](int64_t end, int64_t document) {
    const bool is_last = document + 1 == documents();
    if (std::exchange(previous, end) > end || (is_last && end != elements())) {
      throw_misplaced(document_ends_, document, end);
    }
  });
  if (chat_) verify_chat(progress);
}

void TextSplit::verify_chat(Progress& progress) const {
  const ArrayReader& weights = chat_->weights;
  scan_array<uint8_t>(weights, progress,
                      [&](uint8_t weight, int64_t position) { check_weight(weights, weight, position); });
  int64_t first = 0;
  int64_t document = 0;
  int64_t reached = 0;  // by the documents before that one
  scan_array<int64_t>(chat_->window_ends, progress, [&](int64_t end, int64_t window) {
    const bool fits = end >= first + kMinWindowIds && end <= first + chat_->longest_window;
    while (reached < end && document < documents()) reached = document_end(document++);
    if (!fits || reached != end || (window + 1 == windows_ && end != elements())) {
      throw_misplaced_window(chat_->window_ends, window, end);
    }
    first = end;
  });
}

TextDataset::TextDataset(const Path& folder, Manifest manifest)
    : Dataset(folder),
      manifest_(std::move(manifest)),
      codec_(load_stored_tokenizer(folder, manifest_.tokenizer)) {
  if (tokenizer().vocab_size() != manifest_.tokenizer.vocab_size) {
    throw_damaged(folder / kManifestFile, "its vocab_size is not that of the tokenizer");
  }
  for (const Manifest::SplitEntry& entry : manifest_.splits) {
    add(std::make_shared<TextSplit>(folder, manifest_, entry, tokenizer()));
  }
}

std::optional<std::string> TextDataset::chat_template() const {
  return manifest_.chat ? std::optional(manifest_.chat->template_json) : std::nullopt;
}

}  // namespace dew
