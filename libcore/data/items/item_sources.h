#pragma once

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "data/items/item_writer.h"
#include "data/splits/split_inputs.h"

// What the readers of images and of whole texts share.
namespace dew {

inline std::map<size_t, InputOptions> paths_by_split(const std::vector<std::string>& paths,
                                                     const ItemDatasetOptions& options) {
  return inputs_by_split({.paths = paths}, options.val_paths, options.test_paths);
}

inline std::optional<std::string> chosen_split(size_t split, const ItemDatasetOptions& options) {
  return options.has_split_inputs() ? std::optional<std::string>(kSplitNames[split]) : std::nullopt;
}

/// Counts the items that --skip-bad drops for lack of a label or a text.
class Unlabelled {
 public:
  explicit Unlabelled(bool allowed) : allowed_(allowed) {}

  void add(const std::string& name, std::string_view lack) {
    const std::string fault = fmt::format("{}: has no {}", name, lack);
    if (!allowed_)
      throw DataError("{}; give it one, or leave it out of the inputs or with --skip-bad", fault);
    if (++count_ == 1) first_ = fault;
  }

  /// For a record that cannot be read.
  void add(const DataError& error) {
    if (!allowed_) throw DataError("{}; mend it, or leave it out with --skip-bad", error.what());
    if (++count_ == 1) first_ = error.what();
  }

  int64_t report() const {
    if (count_ > 0) console::warn("skipped {}, starting with {}", counted(count_, "item"), first_);
    return count_;
  }

 private:
  bool allowed_;
  int64_t count_ = 0;
  std::string first_;
};

}  // namespace dew
