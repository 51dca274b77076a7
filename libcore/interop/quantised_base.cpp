#include "interop/quantised_base.h"

#include <nlohmann/json.hpp>

#include "interop/hf/hf_files.h"

namespace dew {

RoundingChoice::RoundingChoice(const Checkpoint& model) : model_(model) {
  const Json config = parse_json(model.info().config, model.path().string());
  const Json bits = object_at(config, kHfSection).value(kQuantisedBitsKey, Json());
  if (bits.is_number_integer()) base_bits_ = bits.get<int>();
}

Rounding RoundingChoice::of(const TensorEntry& tensor, int bits) const {
  // Coarser levels than the base's keep an update anyway, and a tensor that is still quantised has none.
  const bool may_lose_update =
      base_bits_ && bits >= *base_bits_ && model_.rows().storage(tensor).numbers > StoredAs::q8;
  return may_lose_update ? Rounding::stochastic : Rounding::nearest;
}

}  // namespace dew
