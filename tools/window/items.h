#pragma once

#include "data/items/item_dataset.h"
#include "data/items/item_writer.h"
#include "window/dataset_arguments.h"

// What dew-window's commands share for datasets of images and of labelled text.
namespace dew {

/// The options --label-type, --classes and --like. This object must outlive the parse.
struct LabelArguments {
  std::optional<std::string> type;
  std::optional<std::string> classes;
  std::optional<std::string> like;

  void add_to(Command command, bool or_captions);
  /// After the parse. `encoding` is that of a file of classes.
  ItemDatasetOptions options(const DatasetArguments& dataset, const ResolvedSplits& splits,
                             const std::string& encoding) const;
};

/// For whole texts, unless --like settles them: the context, if none is given, and BOS, as -t's model has
/// them.
void follow_tokenizer_model(const DatasetArguments& dataset, ItemDatasetOptions& options);

/// Of a dataset that has just been written.
void report_items(const ItemManifest& manifest, const ItemDatasetOptions& options, bool as_json);
/// Of one split, or else of all.
void print_item_summary(const ItemManifest& manifest, const std::optional<std::string>& split, bool as_json);
/// Prints the labels and texts of the items from `first` up to `end`. Their images go to `sheet`, if that is
/// given.
void show_items(const ItemSchema& schema, const ItemSplit& split, std::pair<int64_t, int64_t> range,
                bool as_json, const std::optional<std::string>& sheet);

}  // namespace dew
