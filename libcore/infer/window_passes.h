#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/stage.h"
#include "interop/language_model.h"

namespace dew {

/// What --window asks for, else the model's context. Refuses a longer one.
int64_t window_length(const LanguageModel& model, std::optional<int64_t> asked);

/// Runs a language model over whole windows, with no cache. Short windows are packed, and long ones of about
/// one length share a batch. On the CPU, no window's result depends on the others.
class WindowPasses {
 public:
  /// Enough windows to fill batches, and few enough to keep results coming.
  static constexpr int64_t kGoodTokens = 32768;

  /// The model must outlive it.
  explicit WindowPasses(LanguageModel& model) : model_(model) {}

  /// Calls `visit(index, hidden)` for each window that is not empty, in any order, with its last hidden
  /// states: [ids, width]. None is longer than the model's context.
  void run(std::span<const std::span<const TokenId>> windows,
           FunctionRef<void(size_t, std::span<const float>)> visit);

 private:
  using Visit = FunctionRef<void(size_t, std::span<const float>)>;

  Stage& stage_for(int64_t length);
  /// Packs the `members` of `windows` into slots of `length` rows.
  void run_in_slots(int64_t length, std::span<const std::span<const TokenId>> windows,
                    std::span<const size_t> members, Visit visit);

  LanguageModel& model_;
  std::map<int64_t, std::unique_ptr<Stage>> stages_;  // by padded length
  std::vector<float> hidden_;
};

}  // namespace dew
