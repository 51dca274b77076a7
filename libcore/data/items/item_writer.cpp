#include "data/items/item_writer.h"

#include <algorithm>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "data/items/questions.h"
#include "data/scaling.h"
#include "data/store/array_writer.h"
#include "data/text/windows.h"
#include "io/documents/documents.h"
#include "io/table/values.h"
#include "tokenizer/formats/tokenizer_writer.h"
#include "tokenizer/learn/trainer.h"

namespace dew {
namespace {

constexpr int64_t kSpoolMemory = 16 << 20;
constexpr int64_t kCaptionVocabulary = 4096;
constexpr size_t kTextsAtOnce = 1024;

/// The arrays of one split.
class SplitArrays {
 public:
  SplitArrays(const AtomicFolder& folder, std::string_view split, const ItemSchema& schema)
      : entry_{.name = std::string(split)} {
    for (const auto& [name, form] : array_forms(schema)) {
      const int64_t element_bytes = form.number_bytes * std::max<int64_t>(form.element.columns, 1);
      writers_.try_emplace(name, folder,
                           ArrayWriter::Layout{entry_.name + "." + name, element_bytes,
                                               kShardBytes / element_bytes * element_bytes, form.element});
    }
  }

  void add(const Item& item, const ItemSchema& schema) {
    ++entry_.items;
    if (schema.image) writers_.at("pixels").append(bytes_of(std::span(item.image.bytes)));
    if (schema.tokenizer) add_text(item.ids);
    for (const std::vector<TokenId>& ids : item.more_texts) add_text(ids);
    if (schema.texts != TextKind::single) append("item_ends", writers_.at("text_ends").elements());
    if (schema.texts == TextKind::questions) {
      append("question_types", item.question);
      writers_.at("targets").append(bytes_of(std::span(item.targets)));
    }
    if (schema.label == LabelKind::several) {
      writers_.at("labels").append(bytes_of(std::span(item.labels)));
      append("label_ends", writers_.at("labels").elements());
    }
    if (schema.label == LabelKind::classes) append("labels", static_cast<uint32_t>(item.label));
    if (schema.label == LabelKind::number) append("labels", item.label);
  }

  ItemManifest::SplitEntry finish() {
    for (auto& [name, writer] : writers_) entry_.arrays[name] = writer.finish();
    return entry_;
  }

 private:
  void add_text(std::span<const TokenId> ids) {
    writers_.at("ids").append(bytes_of(ids));
    append("text_ends", writers_.at("ids").elements());
  }

  template <class Value>
  void append(const char* array, const Value& value) {
    writers_.at(array).append(bytes_of(std::span(&value, 1)));
  }

  ItemManifest::SplitEntry entry_;
  std::map<std::string, ArrayWriter> writers_;
};

/// A 0 or a 1 for each class would be read as two classes that nearly every item has.
void refuse_flags_as_labels(const std::vector<std::string>& labels, const std::string& item) {
  const auto is_flag = [](const std::string& label) {
    return parse_label_number(label) == 0 || parse_label_number(label) == 1 ||
           ColumnReading::boolean({label, CellKind::text});
  };
  if (labels.size() > 2 && std::ranges::all_of(labels, is_flag))
    throw DataError("{}: has a flag for each class; list the names or indices of those that apply", item);
}

}  // namespace

ItemWriter::ItemWriter(const ItemDatasetOptions& options)
    : options_(options),
      folder_(options.output),
      pixels_(folder_.files(), kSpoolMemory),
      texts_(folder_.files(), kSpoolMemory),
      labels_(options.like ? options.like->classes : options.classes, options.like ? "--like" : "--classes",
              options.label_type) {}

void ItemWriter::require_like_first(const Image& image, const Annotation& annotation,
                                    const std::string& name) {
  if (items_.empty()) std::tie(first_name_, shape_, first_) = std::tie(name, image.shape, annotation);
  shape_.channels = std::max(shape_.channels, image.shape.channels);
  if (ImageShape{image.shape.frames, image.shape.height, image.shape.width, shape_.channels} != shape_) {
    throw DataError("{}: is {}, and {} is {}; {}", name, image.shape.describe(), first_name_,
                    shape_.describe(),
                    image.shape.frames == shape_.frames ? "give them one size with --size"
                                                        : "every clip needs as many frames");
  }
  const auto require = [&](bool has, bool first_has, const char* part) {
    if (has == first_has) return;
    throw DataError("{}: has no {}, and {} has one; give one to each, or to none", has ? first_name_ : name,
                    part, has ? name : first_name_);
  };
  require(annotation.has_label(), first_.has_label(), "label");
  require(annotation.text.has_value(), first_.text.has_value(), "caption");
}

void ItemWriter::add(size_t split, const Image& image, const Annotation& annotation, const std::string& name,
                     bool is_in_array) {
  require_like_first(image, annotation, name);
  const std::string_view pixels = bytes_of(std::span(image.bytes));
  const std::string text = annotation.text.value_or("");
  const std::string_view content = pixels.empty() ? text : pixels;
  uint64_t key = 0;
  if (options_.has_split_inputs() || options_.split_by == SplitBy::position) {
    key = std::hash<std::string_view>()(content);  // never stored; only finds duplicates
  } else {
    // Hash the content, so that an image's duplicates and captions share a split.
    const Sha256::Digest digest = Sha256().add(fmt::format("{}:", options_.seed)).add(content).finish();
    split = options_.ratios.split_of(digest);
    for (size_t byte = 0; byte < sizeof key; ++byte) key = key << 8 | digest[byte];
  }
  if (annotation.names) refuse_flags_as_labels(*annotation.names, name);
  std::vector<uint32_t> several;
  for (const std::string& label : annotation.names.value_or(std::vector<std::string>()))
    several.push_back(labels_.add({.name = label}, name));
  std::string extras;
  if (annotation.names || !annotation.more_texts.empty())
    extras = to_line(Json::array({several, annotation.more_texts, annotation.question, annotation.targets}));
  items_.push_back(
      {.key = key,
       .number = annotation.number.value_or(0),
       .class_index = annotation.has_label() && !annotation.names ? labels_.add(annotation, name) : 0,
       .text_bytes = static_cast<uint32_t>(text.size()),
       .extra_bytes = static_cast<uint32_t>(extras.size()),
       .split = static_cast<uint8_t>(split),
       .channels = static_cast<uint8_t>(image.shape.channels),
       .is_in_array = is_in_array});
  pixels_.push(pixels);
  texts_.push(text + extras);
}

void ItemWriter::resolve_classes(ItemSchema& schema) {
  if (!first_.has_label() || labels_.are_numbers()) {
    if (!options_.classes.empty())
      throw UsageError("--classes: the inputs have no classes to name; give them with --labels");
    for (PendingItem& item : items_) item.class_index = 0;
    return;
  }
  LabelSet::Classes classes = labels_.classes();
  if (classes.names.empty()) throw DataError("no item has a label; name their column with --label-column");
  class_places_ = std::move(classes.places);
  for (PendingItem& item : items_) item.class_index = first_.names ? 0 : class_places_[item.class_index];
  schema.label = first_.names ? LabelKind::several : LabelKind::classes;
  schema.classes = std::move(classes.names);
}

Manifest::Splitting ItemWriter::resolve_splitting() {
  const char* noun = shape_.size() > 0 ? "image" : "text";
  if (options_.has_split_inputs()) {
    const std::array is_wanted = {true, !options_.val_paths.empty(), !options_.test_paths.empty()};
    for (size_t split = 0; split < is_wanted.size(); ++split) {
      if (is_wanted[split] && std::ranges::count(items_, split, &PendingItem::split) == 0)
        throw DataError("the inputs of {} hold nothing that can be used", kSplitNames[split]);
    }
    leave_out_held_out_copies(items_, noun);
    return {.by = std::string(name_of(SplitBy::input))};
  }
  if (options_.split_by == SplitBy::position) {
    split_by_position(items_, options_.ratios);
    leave_out_held_out_copies(items_, noun);
  } else {
    repair_hashed_splits(items_, options_.ratios);
  }
  return {std::string(name_of(options_.split_by)), options_.ratios.shares(), options_.seed};
}

void ItemWriter::fit_label_scale(ItemSchema& schema) const {
  schema.label = LabelKind::number;
  RunningMoments moments;
  for (const PendingItem& item : items_) {
    if (item.split == kTrainSplit) moments.add(item.number);
  }
  schema.mean = moments.mean;
  schema.deviation = moments.deviation();
  if (!std::isfinite(schema.deviation))
    throw DataError("the labels are too large for their spread to be measured; scale them down");
  if (is_nearly_constant(schema.mean, schema.deviation)) schema.deviation = 0;
}

Tokenizer ItemWriter::learn_tokenizer() {
  const Path corpus = folder_.files().path() / "captions.txt";
  File file = folder_.files().create(corpus.filename());
  std::string lines;
  for (const PendingItem& item : items_) {
    const std::string spooled = texts_.pop(item.text_bytes + item.extra_bytes);
    texts_.push(spooled);
    lines += spooled.substr(0, item.text_bytes) + "\n";
    if (std::ssize(lines) > kSpoolMemory) file.write(std::exchange(lines, {}));
  }
  file.write(lines);
  DocumentReader documents({.paths = {corpus}, .format = InputFormat::raw, .label = "learning words"});
  const Vocabulary vocabulary = train_vocabulary(documents, {.vocab_size = kCaptionVocabulary}).vocabulary;
  std::filesystem::remove(corpus);
  return Tokenizer::parse(write_hf_tokenizer(vocabulary), "the captions' tokenizer");
}

void ItemWriter::resolve_schema(ItemSchema& schema) {
  const std::optional<ItemSchema>& like = options_.like;
  if (shape_.size() > 0) {
    schema.image = shape_;
    schema.image->channels =
        like && like->image ? like->image->channels : options_.channels.value_or(shape_.channels);
    if (schema.image->size() > kMaxImageBytes)
      throw DataError("{} is over the limit of {} values; give a smaller --size", schema.image->describe(),
                      kMaxImageBytes);
  }
  if (first_.text) {
    schema.tokenizer = like ? like->tokenizer : options_.tokenizer;
    if (!schema.tokenizer) schema.tokenizer = learn_tokenizer();
    const int64_t context = options_.context > 0 ? options_.context : kMaxContext;
    schema.text_length = like && like->tokenizer ? like->text_length : context;
    schema.texts = options_.texts;
    schema.add_bos = like ? like->add_bos : options_.add_bos;
    if (schema.add_bos && !schema.tokenizer.value().bos())
      throw UsageError("--bos: the tokenizer has no such token that dew knows; name it with --bos-token");
    if (!like && context <= (schema.add_bos ? 1 : 0) + (schema.tokenizer.value().eos() ? 1 : 0))
      throw UsageError("--context: {} leaves no room for text beside BOS and EOS", context);
  }
  // A pretrained encoder has no labels, and gives only the form of its inputs.
  const bool has_own_labels = !like || like->label == LabelKind::none;
  if (schema.label == LabelKind::classes && has_own_labels)
    check_held_out_classes(items_, schema.classes, !options_.classes.empty() || !options_.has_split_inputs());
  if (labels_.are_numbers()) fit_label_scale(schema);
  if (!like) return;
  if (!has_own_labels) std::tie(schema.mean, schema.deviation) = std::tie(like->mean, like->deviation);
  const bool has_like_inputs =
      schema.image == like->image && schema.tokenizer.has_value() == like->tokenizer.has_value();
  if (has_own_labels ? has_like_inputs : schema.fingerprint() == like->fingerprint()) return;
  throw DataError("--like: has {}, but the inputs are {}", like->describe(), schema.describe());
}

std::pair<Item, int64_t> ItemWriter::encode(const PendingItem& waiting, std::string_view text,
                                            std::string_view extras, const ItemSchema& schema) const {
  Item item{.label = schema.label == LabelKind::classes ? waiting.class_index : waiting.number};
  int64_t cut = 0;
  const auto ids_of = [&](std::string_view one) {
    auto [ids, is_cut] = schema.encode(one);
    cut += is_cut ? 1 : 0;
    return std::move(ids);
  };
  if (schema.tokenizer) item.ids = ids_of(text);
  if (extras.empty()) return {std::move(item), cut};
  const Json parts = parse_json(extras, "an item");
  for (const Json& label : parts[0]) item.labels.push_back(class_places_[label.get<size_t>()]);
  std::ranges::sort(item.labels);
  item.labels.erase(std::unique(item.labels.begin(), item.labels.end()), item.labels.end());
  for (const Json& more : parts[1]) item.more_texts.push_back(ids_of(more.get_ref<const std::string&>()));
  item.question = parts[2].get<QuestionType>();
  item.targets = parts[3].get<std::vector<float>>();
  if (const int64_t room = schema.text_length - tokens_beside_state(item);
      schema.texts == TextKind::questions && std::ssize(item.ids) > room) {
    item.ids.resize(room);
    cut = 1;
  }
  return {std::move(item), cut};
}

void ItemWriter::write_arrays(ItemManifest& manifest) {
  ItemSchema& schema = manifest.schema;
  std::map<size_t, SplitArrays> splits;
  Progress progress({.label = "writing", .unit = "items", .total = std::ssize(items_)});
  int64_t longest = 1;
  for (size_t first = 0; first < items_.size(); first += kTextsAtOnce) {
    const auto batch = std::span(items_).subspan(first, std::min(kTextsAtOnce, items_.size() - first));
    std::vector<std::string> texts;
    for (const PendingItem& waiting : batch)
      texts.push_back(texts_.pop(waiting.text_bytes + waiting.extra_bytes));
    std::vector<std::pair<Item, int64_t>> encoded(batch.size());
    parallel_for(std::ssize(batch), [&](int64_t index) {
      const std::string_view spooled = texts[index];
      const size_t end = batch[index].text_bytes;
      encoded[index] = encode(batch[index], spooled.substr(0, end), spooled.substr(end), schema);
    });

    for (size_t index = 0; index < batch.size(); ++index) {
      const PendingItem& waiting = batch[index];
      Item item = std::move(encoded[index].first);
      if (schema.image) {
        Image image({shape_.frames, shape_.height, shape_.width, waiting.channels});
        std::ranges::copy(pixels_.pop(image.shape.size()), image.bytes.begin());
        item.image = with_channels(std::move(image), schema.image->channels);
      }
      if (waiting.split == PendingItem::kLeftOut) continue;
      longest = std::max(longest, std::ssize(item.ids));
      manifest.texts_cut += encoded[index].second;
      splits.try_emplace(waiting.split, folder_.files(), kSplitNames[waiting.split], schema)
          .first->second.add(item, schema);
    }
    progress.advance(std::ssize(batch));
  }
  for (auto& [split, arrays] : splits) manifest.splits.push_back(arrays.finish());
  // Captions are encoded at every step, so fit their length to the data, with slack for longer prompts.
  if (schema.tokenizer && schema.image && !options_.like)
    schema.text_length = std::min(schema.text_length, round_up(longest + 1, 8));
}

ItemManifest ItemWriter::finish(ItemManifest manifest) {
  if (items_.empty()) throw DataError("the inputs hold nothing that can be used");
  resolve_classes(manifest.schema);
  manifest.splitting = resolve_splitting();
  resolve_schema(manifest.schema);
  write_arrays(manifest);
  if (manifest.schema.tokenizer) manifest.tokenizer = folder_.store(*manifest.schema.tokenizer);
  folder_.commit(serialize(manifest));
  return manifest;
}

}  // namespace dew
