#pragma once

#include <span>
#include <string>
#include <vector>

#include "interop/model_source.h"

// LoRA checkpoints, which hold only an adapter, and the base models that they adapt.
namespace dew {

/// An adapter's weights, in memory.
class Adapter {
 public:
  explicit Adapter(const Checkpoint& checkpoint);
  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;

  const ModelConfig& model() const { return model_; }
  const LoraConfig& lora() const { return model_.lora.value(); }
  /// The base's, which are frozen, and its own.
  const std::vector<ParameterSpec>& parameters() const { return parameters_; }
  /// Null where there is none.
  const ParameterSpec* find(const std::string& name) const;
  /// Of one of its own.
  std::span<const float> values(const std::string& name) const;

 private:
  ModelConfig model_;
  std::vector<ParameterSpec> parameters_;
  std::vector<float> memory_;
  std::vector<StoredTensor> tensors_;
};

/// The adapter that a MODEL names. A LoRA run's final model is merged, so it resolves to its step's
/// checkpoint.
Checkpoint open_adapter(const std::string& model);

/// Whether both are adapters with the same base and settings, so that their own weights can be compared.
bool are_comparable_adapters(const Checkpoint& first, const Checkpoint& second);

/// This model's absolute path.
std::string absolute_model_path(const ModelSource& base);

/// Opens the first MODEL of `places` that is the base of `owner`. For a run whose budget has been raised
/// since, that may be a step at which it once finished. Where none is, the error names both hashes.
ModelSource open_base(const BaseModel& wanted, std::span<const std::string> places, const std::string& owner);

/// Where an adapter's base may be, the likeliest first.
std::vector<std::string> base_places(const Checkpoint& adapter);

/// The first of those that exists, or else the first.
std::string default_base_place(const Checkpoint& adapter);

/// Refuses an `output` that would replace the base of a MODEL's adapters. `given` is --base, or empty.
void protect_base(const std::string& model, const std::string& given, const Path& output);

/// Its base, at `place` unless that is empty.
ModelSource open_base_of(const Checkpoint& adapter, const std::string& place);

/// The merged model, whose weights are computed as they are read.
Checkpoint folded_into(ModelSource own_base, const Checkpoint& checkpoint);

/// Merges an adapter into its base. Returns a full model unchanged.
Checkpoint as_full_model(Checkpoint checkpoint, const std::string& base_place);

}  // namespace dew
