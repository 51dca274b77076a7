#pragma once

#include <compare>
#include <optional>
#include <string>

#include "backend/cuda/attention/flash.h"
#include "backend/cuda/attention/general_attention.h"

namespace dew::cuda {

/// What decides which code the flash kernels run.
struct FlashVariant {
  int64_t dim = 0;
  bool causal = true;
  bool bounded = false;
  bool windowed = false;

  auto operator<=>(const FlashVariant&) const = default;
};

/// Runs a small case forward and backward, by the flash kernels and by the general path, and says how the
/// former fail, if they do.
std::optional<std::string> flash_fault(const flash::Kernels& kernels, const FlashVariant& variant,
                                       const GeneralAttention& general, Stream& stream);

}  // namespace dew::cuda
