#include "task/text/chat_packing.h"

#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "data/chat/packed_pairs.h"
#include "data/chat/repacked_chat.h"
#include "data/text/manifest.h"
#include "io/json/settings.h"
#include "objective/text/dpo.h"
#include "task/base_model.h"

namespace dew {
namespace {

/// Longer windows of short conversations would only make the smallest pass take more memory.
constexpr int64_t kUsefulPackLength = 1024;

struct ChatSizes {
  int64_t conversations = 0;  // to train on
  int64_t ids = 0;            // of those
  int64_t longest = 0;        // the longest input that a window must hold, in training or evaluation
  int64_t text_windows = 0;   // that are mixed in

  void add(const Dataset& dataset, bool is_trained_on) {
    for (const Split& any : dataset.all_splits()) {
      const auto* split = dynamic_cast<const TextSplit*>(&any);
      if (split == nullptr) continue;
      const bool counts = is_trained_on && split->name() == "train";
      if (!split->is_chat()) {
        if (counts) longest = std::max(longest, split->context());
        text_windows += counts ? split->windows() : 0;
        continue;
      }
      for (const int64_t length : conversation_lengths(*split)) longest = std::max(longest, length - 1);
      conversations += counts ? split->documents() : 0;
      ids += counts ? split->elements() : 0;
    }
  }

  /// A pair counts as one conversation.
  void add_pairs(const Dataset& dataset, bool is_trained_on, int64_t max_shared) {
    for (const Split& any : dataset.all_splits()) {
      const auto* split = dynamic_cast<const TextSplit*>(&any);
      if (split == nullptr || !split->holds_pairs()) continue;
      const bool counts = is_trained_on && split->name() == "train";
      for (const int64_t rows : rows_of_pairs(*split, max_shared)) {
        longest = std::max(longest, rows);
        ids += counts ? rows : 0;
      }
      conversations += counts ? split->windows() : 0;
    }
  }

  int64_t examples() const { return conversations + text_windows; }
};

/// Calls `visit(dataset, is_trained_on)` for the training data and the suites'.
void for_each_dataset(const Json& given, const Mixture& data, FunctionRef<void(const Dataset&, bool)> visit) {
  for (const Mixture::Part& part : data.parts()) visit(*part.dataset, true);
  for (const Json& suite : value_at(given, "/eval/suites")) {
    const Json folder = suite.is_object() ? suite.value("data", Json()) : suite;
    if (folder.is_string() && has_manifest(folder.get<std::string>()))
      visit(*Dataset::open(folder.get<std::string>()), false);
  }
}

/// Windows that hold about one rank's share of a step.
Json packing_for(const ChatSizes& sizes, const Recipe& recipe, int64_t ranks, int64_t max_length) {
  const int64_t per_window = divide_up(recipe.examples_per_step(sizes.examples()), ranks);
  const int64_t typical = std::min(divide_up(sizes.ids * per_window, sizes.conversations), kUsefulPackLength);
  return {{"length", std::min(round_up(std::max(typical, sizes.longest), 16), max_length)},
          {"conversations", per_window}};
}

}  // namespace

int64_t choose_chat_packing(Json& given, const Mixture& data, const Recipe& recipe, int64_t ranks) {
  ChatSizes sizes;
  for_each_dataset(given, data,
                   [&](const Dataset& one, bool is_trained_on) { sizes.add(one, is_trained_on); });
  const Json context = value_at(given, "/model/context");
  const int64_t max_length = context.is_number_integer() ? context.get<int64_t>() : kMaxModelContext;
  if (value_at(given, "/objective/kind") != "masked")
    merge_defaults(given["train"], "pack", packing_for(sizes, recipe, ranks, max_length));
  return sizes.examples();
}

int64_t choose_pair_packing(Json& given, const Mixture& data, const Recipe& recipe, int64_t ranks) {
  ModelConfig model;
  Settings(given, "the config").section("model", [&](Settings& part) {
    model = read_model_config(part, {.vocab_size = data.codec().tokenizer().vocab_size()});
  });
  ChatSizes sizes;
  for_each_dataset(given, data, [&](const Dataset& one, bool is_trained_on) {
    sizes.add_pairs(one, is_trained_on, max_shared_rows(model));
  });
  if (const Json kind = value_at(given, "/objective/kind"); kind.is_null() || kind == "dpo")
    merge_defaults(given["train"], "pack", packing_for(sizes, recipe, ranks, 2 * model.context));
  return sizes.examples();
}

}  // namespace dew
