#include "data/items/item_dataset.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "data/store/array_scan.h"

namespace dew {

ItemSplit::ItemSplit(const Path& folder, const ItemSchema& schema, const ItemManifest::SplitEntry& entry)
    : Split(folder, entry.name, std::max<int64_t>(schema.text_length, 1), entry.bytes()),
      schema_(schema),
      count_(entry.items) {
  for (const auto& [name, array] : entry.arrays) arrays_.try_emplace(name, folder, array);
}

template <class Value>
Value ItemSplit::value_at(const char* array, int64_t index) const {
  Value value{};
  arrays_.at(array).read(index, writable_bytes_of(std::span(&value, 1)));
  return value;
}

void ItemSplit::require(bool holds, const char* array, int64_t index) const {
  if (!holds) throw_damaged(arrays_.at(array).file_of(index), fmt::format("value {} is out of range", index));
}

Range ItemSplit::range_in(const char* array, const char* ends, int64_t index, int64_t most) const {
  const Range range{index == 0 ? 0 : value_at<int64_t>(ends, index - 1), value_at<int64_t>(ends, index)};
  require(range.begin >= 0 && range.begin <= range.end && range.size() <= most &&
              range.end <= arrays_.at(array).array().elements,
          ends, index);
  return range;
}

std::vector<TokenId> ItemSplit::read_ids(int64_t text) const {
  const Range range = range_in("ids", "text_ends", text, schema_.text_length);
  std::vector<TokenId> ids(range.size());
  arrays_.at("ids").read(range.begin, writable_bytes_of(std::span(ids)));
  for (int64_t at = range.begin; at < range.end; ++at)
    require(ids[at - range.begin] >= 0 && ids[at - range.begin] < schema_.tokenizer.value().vocab_size(),
            "ids", at);
  return ids;
}

Range ItemSplit::texts_of(int64_t index) const {
  if (schema_.texts == TextKind::single) return {index, index + 1};
  const bool is_question = schema_.texts == TextKind::questions;
  const Range texts = range_in("text_ends", "item_ends", index, is_question ? 2 + kMaxOptions : 3);
  require(texts.size() >= (is_question ? 4 : 2), "item_ends", index);
  return texts;
}

std::vector<int64_t> ItemSplit::bounds_in(const char* ends, Range entries) const {
  require(
      entries.begin >= 0 && entries.begin <= entries.end && entries.end <= arrays_.at(ends).array().elements,
      ends, 0);
  std::vector<int64_t> bounds(entries.size() + 1);
  const int64_t skipped = entries.begin == 0 ? 1 : 0;
  arrays_.at(ends).read(entries.begin - 1 + skipped, writable_bytes_of(std::span(bounds).subspan(skipped)));
  require(std::ranges::is_sorted(bounds) && bounds.front() >= 0, ends, entries.begin);
  return bounds;
}

void ItemSplit::measure(Range items) const {
  std::vector<int64_t> texts(items.size() + 1);
  std::iota(texts.begin(), texts.end(), items.begin);
  if (schema_.texts != TextKind::single) texts = bounds_in("item_ends", items);
  const std::vector<int64_t> tokens = bounds_in("text_ends", {texts.front(), texts.back()});
  for (int64_t index = 0; index < items.size(); ++index) {
    const Largest own{tokens[texts[index + 1] - texts.front()] - tokens[texts[index] - texts.front()],
                      texts[index + 1] - texts[index]};
    require(own.texts <= 2 + kMaxOptions && own.tokens <= own.texts * schema_.text_length, "text_ends",
            texts[index]);
    largest_ = {std::max(largest_.tokens, own.tokens), std::max(largest_.texts, own.texts)};
  }
}

ItemSplit::Largest ItemSplit::largest() const {
  constexpr int64_t kItemsAtOnce = 1 << 14;
  std::call_once(is_measured_, [&] {
    for (int64_t first = 0; first < count_; first += kItemsAtOnce)
      measure({first, std::min(first + kItemsAtOnce, count_)});
  });
  return largest_;
}

std::vector<uint32_t> ItemSplit::classes() const {
  std::vector<uint32_t> labels(count_);
  arrays_.at("labels").read(0, writable_bytes_of(std::span(labels)));
  for (int64_t index = 0; index < count_; ++index)
    require(labels[index] < schema_.classes.size(), "labels", index);
  return labels;
}

void ItemSplit::read_more_texts(int64_t index, Item& item) const {
  const Range texts = texts_of(index);
  item.ids = read_ids(texts.begin);
  for (int64_t text = texts.begin + 1; text < texts.end; ++text) item.more_texts.push_back(read_ids(text));
  if (schema_.texts != TextKind::questions) return;
  const auto type = value_at<uint8_t>("question_types", index);
  require(type < kQuestionTypeNames.size(), "question_types", index);
  item.question = static_cast<QuestionType>(type);
  // Each earlier item has a target for all but two of its texts.
  const int64_t first = texts.begin - 2 * index;
  require(first >= 0 && first + texts.size() - 2 <= arrays_.at("targets").array().elements, "item_ends",
          index);
  for (int64_t at = first; at < first + texts.size() - 2; ++at) {
    item.targets.push_back(value_at<float>("targets", at));
    require(item.targets.back() >= 0 && item.targets.back() <= 1, "targets", at);
  }
}

void ItemSplit::read_labels(int64_t index, Item& item) const {
  const auto class_at = [&](int64_t at) {
    const auto label = value_at<uint32_t>("labels", at);
    require(label < schema_.classes.size(), "labels", at);
    return label;
  };
  if (schema_.label == LabelKind::classes) item.label = class_at(index);
  if (schema_.label == LabelKind::number) {
    item.label = value_at<double>("labels", index);
    require(std::isfinite(item.label), "labels", index);
  }
  if (schema_.label != LabelKind::several) return;
  const Range range = range_in("labels", "label_ends", index, std::ssize(schema_.classes));
  for (int64_t at = range.begin; at < range.end; ++at) item.labels.push_back(class_at(at));
}

Item ItemSplit::read_texts(int64_t index) const {
  Item item;
  if (schema_.texts != TextKind::single) {
    read_more_texts(index, item);
  } else if (schema_.tokenizer) {
    item.ids = read_ids(index);
  }
  read_labels(index, item);
  return item;
}

Item ItemSplit::read(int64_t index) const {
  Item item = read_texts(index);
  if (schema_.image) {
    item.image = Image(*schema_.image);
    arrays_.at("pixels").read(index, writable_bytes_of(std::span(item.image.bytes)));
  }
  return item;
}

void ItemSplit::verify(Progress& progress) const {
  for (const auto& [name, array] : arrays_)
    scan_array<uint8_t>(array, progress, [](uint8_t /*byte*/, int64_t /*place*/) {});
  for (int64_t index = 0; index < count_; ++index) read_texts(index);
}

ItemDataset::ItemDataset(const Path& folder)
    : Dataset(folder), manifest_(read_item_manifest(folder)), codec_(manifest_.schema) {
  for (const ItemManifest::SplitEntry& entry : manifest_.splits)
    add(std::make_shared<ItemSplit>(folder, codec_.items(), entry));
}

}  // namespace dew
