#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/command.h"
#include "common/tokenizer_option.h"
#include "data/codec.h"
#include "data/splitting.h"

namespace dew {

/// How every command that writes a dataset makes its splits. This object must outlive the parse.
struct SplitArguments {
  std::string ratios = "0.9,0.1";
  std::string split_by = "document";
  uint64_t seed = 0;
  std::vector<std::string> val_paths;
  std::vector<std::string> test_paths;

  /// `item` is what a split is made of, and `split_by_help` says what --split-by chooses between.
  void add_to(Command command, const std::string& item, const std::string& split_by_help);

  /// For the options of any kind of dataset.
  template <class Options>
  void apply_to(Options& options) const {
    options.val_paths = val_paths;
    options.test_paths = test_paths;
    options.ratios = Ratios(ratios);
    options.split_by = split_by == name_of(SplitBy::position) ? SplitBy::position : SplitBy::document;
    options.seed = seed;
  }
};

/// The arguments of every command that writes a dataset of tokens or images. This object must outlive the
/// parse.
struct DatasetArguments {
  TokenizerOption tokenizer;
  std::string output;
  int64_t context = 0;
  SplitArguments splitting;

  void add_output_to(Command command);
  /// That, -t and --context.
  void add_required_to(Command command);

  /// For TextDatasetOptions and ChatDatasetOptions, once their `input` is set.
  template <class Options>
  void apply_to(Options& options) const {
    options.input.output = output;
    options.context = context;
    splitting.apply_to(options);
  }
};

/// Of the dataset or the model that --like names.
Codec codec_like(const std::string& path);

}  // namespace dew
