#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dew {

/// With more distinct integer labels than this, they may be quantities and not classes.
constexpr int64_t kMaxUsualClasses = 20;

enum class LabelType : uint8_t { inferred, classes, number, caption, several };

/// A label and a text; either may be absent. A whole number is both a name and a number until all the labels
/// have been seen.
struct Annotation {
  std::optional<std::string> name;
  std::optional<double> number;
  std::optional<std::string> text;
  std::optional<std::vector<std::string>> names;  // of several classes
  // As in an Item.
  std::vector<std::string> more_texts;
  uint8_t question = 0;
  std::vector<float> targets;

  bool has_label() const { return name || number || names; }
  /// 1 and 1.0 get the same name.
  void set_number(double value, LabelType type);
  bool operator==(const Annotation&) const = default;
};

/// Finds the labels in the cells of one column.
class LabelSplitter {
 public:
  /// A cell has |, ; or a comma between its labels, or is a list as JSON or Python writes it. Refuses another
  /// separator than an earlier cell's, since one of the two is then part of a name.
  std::vector<std::string> split(std::string_view cell);

 private:
  char separator_ = 0;
  std::string first_cell_;  // that had it
};

/// Parses all of `text` as a finite number.
std::optional<double> parse_label_number(std::string_view text);

/// Collects the labels of all splits, and then infers whether they are classes or numbers.
class LabelSet {
 public:
  /// `given` are the classes in order, or none. `option` is the flag that gave them.
  LabelSet(std::vector<std::string> given, std::string option, LabelType type);

  /// Returns a provisional index of its class, or 0 for a number. `item` is for errors.
  uint32_t add(const Annotation& annotation, const std::string& item);

  /// True if any label has a fractional part.
  bool are_numbers() const { return !first_fraction_.empty(); }

  struct Classes {
    std::vector<std::string> names;
    std::vector<uint32_t> places;  // the index in `names`, by provisional index
  };
  /// Throws if the labels could equally be quantities or captions, unless their type was given.
  Classes classes() const;

 private:
  uint32_t index_among_given(const std::string& label, const std::string& item) const;
  void refuse_if_unlike_classes(const std::vector<std::string>& names) const;

  std::vector<std::string> given_;
  std::string option_;
  LabelType type_;
  std::map<std::string, uint32_t> indices_;
  int64_t count_ = 0;
  // The first item with each kind of label.
  std::string first_fraction_;
  std::string first_word_;
};

}  // namespace dew
