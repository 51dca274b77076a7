#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/image/pixel_range.h"
#include "io/image/resize.h"
#include "io/json/json.h"
#include "tokenizer/tokenizer.h"

// An item is a standalone example, unlike a window of a longer sequence: an image, a text, or an image with a
// caption. It may have labels. A pair of texts is one too, as is a question about a text.
namespace dew {

constexpr int64_t kMaxItemClasses = 100'000;

/// Yes or no, one of several options, or one of ordered levels.
enum class QuestionType : uint8_t { noul, choice, score };

constexpr std::array<const char*, 3> kQuestionTypeNames = {"noul", "choice", "score"};
constexpr int64_t kMaxOptions = 255;

/// The key of `objective` under which a decision model records the temperature of a type of question.
inline std::string temperature_key(size_t type) {
  return std::string("temperature_") + kQuestionTypeNames.at(type);
}

struct Item {
  Image image;
  std::vector<TokenId> ids;
  double label = 0;              // a number, or the index of a class
  std::vector<uint32_t> labels;  // where it may have several classes
  /// After a pair's anchor, its positive and any negative. After a question's state, its instructions and
  /// options.
  std::vector<std::vector<TokenId>> more_texts;
  QuestionType question = QuestionType::choice;
  std::vector<float> targets;  // the probability of each option
};

enum class LabelKind : uint8_t { none, classes, number, several };
enum class TextKind : uint8_t { single, pairs, questions };

/// The format of the items of a dataset or a model.
struct ItemSchema {
  std::optional<ImageShape> image;
  // The preprocessing, which later inputs must repeat.
  Fit fit = Fit::crop;
  std::optional<Resampling> resampling;
  std::optional<PixelRange> range;
  std::optional<Alpha> alpha;

  std::optional<Tokenizer> tokenizer;
  int64_t text_length = 0;  // the maximum, in ids
  bool add_bos = false;
  TextKind texts = TextKind::single;

  LabelKind label = LabelKind::none;
  std::vector<std::string> classes;
  // Of a numeric label, over the training split.
  double mean = 0;
  double deviation = 0;

  /// The tokenizer is stored separately. Throws a DataError that names `source`.
  static ItemSchema from_json(const Json& json, std::optional<Tokenizer> tokenizer,
                              const std::string& source);
  Json to_json() const;
  /// Sixteen hex digits of a hash of the tokenizer and the schema, without the images' preprocessing.
  std::string fingerprint() const;
  /// As in "28x28 grey images, 10 classes".
  std::string describe() const;

  /// The scale by which a numeric label is normalised.
  double unit() const { return deviation > 0 ? deviation : 1; }
  /// A label as text: its class name or its number.
  std::string spell(double value) const;
  /// The names of several classes, with | between them.
  std::string spell(std::span<const uint32_t> labels) const;
  /// The index of a class. For an unknown name, throws an error that starts with `place`.
  int64_t class_named(const std::string& name, const std::string& place) const;

  /// A text's ids, with BOS if `add_bos` and with EOS, truncated to `text_length`; and whether it was
  /// truncated. The parts of a question get neither BOS nor EOS.
  std::pair<std::vector<TokenId>, bool> encode(std::string_view text) const;
};

}  // namespace dew
