#include "infer/window_passes.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "model/sequence_packer.h"
#include "model/text_transformer.h"

namespace dew {
namespace {

constexpr int64_t kBatchTokens = 2048;
constexpr int64_t kMinStep = 8;

/// Four lengths for each doubling: few graphs, and little padding.
int64_t padded_length(int64_t length, int64_t context) {
  const auto step = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)) / 8);
  return std::min(round_up(length, std::max(step, kMinStep)), context);
}

}  // namespace

int64_t window_length(const LanguageModel& model, std::optional<int64_t> asked) {
  const int64_t length = asked.value_or(model.config.context);
  if (length >= 1 && length <= model.config.context) return length;
  throw UsageError("--window: must be from 1 to {}, the context of {}, not {}", model.config.context,
                   model.name, length);
}

Stage& WindowPasses::stage_for(int64_t length) {
  // A long window's graph holds much memory, and builds quickly compared with its run time.
  std::erase_if(stages_,
                [&](const auto& entry) { return entry.first > kBatchTokens && entry.first != length; });
  std::unique_ptr<Stage>& stage = stages_[length];
  if (stage) return *stage;
  Builder graph(model_.weights.layout(), model_.weights.options(std::max<int64_t>(1, kBatchTokens / length)));
  const Tensor ids = graph.batch_input("ids", DType::i32, {length, 1});
  const AttentionInputs attending = sequence_inputs(graph, length, model_.is_causal);
  const Tensor hidden = graph.output(layers::cast(graph, model_.network(graph, ids, attending), DType::f32));
  stage = std::make_unique<Stage>(graph.finish(), hidden, model_.weights.memory());
  return *stage;
}

void WindowPasses::run_in_slots(int64_t length, std::span<const std::span<const TokenId>> windows,
                                std::span<const size_t> members, Visit visit) {
  Stage& stage = stage_for(length);
  const int64_t width = model_.config.width;
  while (!members.empty()) {
    stage.inputs.clear();
    SequencePacker packer(stage.inputs.batch_size(), {.rows = length});
    std::vector<int64_t> rows;
    for (const size_t member : members) {
      const std::optional<SequencePacker::Place> place = packer.add({.rows = std::ssize(windows[member])});
      if (!place) break;
      fill_packed_sequence(stage.inputs, place->slot, place->row, windows[member]);
      rows.push_back(place->slot * length + place->row);
    }
    stage.executor.run(stage.inputs, packer.used_slots());
    hidden_.resize(packer.used_slots() * length * width);
    stage.executor.download(stage.output, std::span(hidden_));
    for (size_t index = 0; index < rows.size(); ++index)
      visit(members[index],
            std::span(hidden_).subspan(rows[index] * width, windows[members[index]].size() * width));
    members = members.subspan(rows.size());
  }
}

void WindowPasses::run(std::span<const std::span<const TokenId>> windows, Visit visit) {
  std::map<int64_t, std::vector<size_t>, std::greater<>> by_length;
  std::vector<size_t> short_ones;
  int64_t short_tokens = 0;
  for (size_t index = 0; index < windows.size(); ++index) {
    const int64_t length = std::ssize(windows[index]);
    if (length == 0) continue;
    (length > kSharedSlotRows ? by_length[padded_length(length, model_.config.context)] : short_ones)
        .push_back(index);
    short_tokens += length > kSharedSlotRows ? 0 : length;
  }
  if (!short_ones.empty())
    by_length[padded_length(std::min(short_tokens, kSharedSlotRows), model_.config.context)] =
        std::move(short_ones);
  for (const auto& [length, members] : by_length) run_in_slots(length, windows, members, visit);
}

}  // namespace dew
