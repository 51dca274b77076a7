#pragma once

#include "model/denoiser.h"
#include "objective/items/item_objective.h"
#include "objective/items/process.h"

namespace dew {

/// Standard normal values for all of an image's patches.
std::vector<float> patch_noise(const PatchGrid& grid, Random random);

/// Learns to denoise images, conditioned on their class or caption except under label dropout.
class DiffusionObjective final : public ImageObjective {
 public:
  enum class Guide : uint8_t { none, label, caption };

  DiffusionObjective(Settings& settings, const ModelConfig& model, const ItemSchema& schema);

  Guide guide() const { return guide_; }
  const Process& process() const { return process_; }
  const Denoiser& denoiser() const { return denoiser_; }
  /// Whether it was also trained unconditionally, as classifier-free guidance needs.
  bool can_be_guided() const { return label_dropout_ > 0; }
  /// From a class's name or a caption. `place` opens an error or a warning.
  Condition condition_for(const std::string& prompt, const std::string& place) const;

  int64_t tokens_per_example() const override { return denoiser_.grid().count(); }
  std::vector<LossTerm> build(Builder& graph) const override;
  Tally fill_example(Inputs& inputs, int64_t slot, const Item& item, Random random) const override;

  /// The random draws of an example.
  struct Corruption {
    double time = 0;
    std::vector<float> noise;  // laid out as the patches are
    bool drops_condition = false;
  };
  Tally fill_corrupted(Inputs& inputs, int64_t slot, const Item& item, const Corruption& corruption) const;

 private:
  Guide guide_;
  double label_dropout_;
  Denoiser denoiser_;
  Process process_;
};

}  // namespace dew
