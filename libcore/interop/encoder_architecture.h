#pragma once

#include "interop/architecture.h"

namespace dew {

/// A published encoder of text or images. Its `hf_class` is that of the bare trunk.
struct EncoderArchitecture : Architecture {
  std::string_view classifier_class;
  bool reads_images = false;
  /// The keys of `objective` with which a classifier computes as that class does.
  std::string_view pooling = "first";
  std::string_view pooler = "none";
};

std::span<const EncoderArchitecture> encoder_architectures();
/// By its model_type. Null for any other.
const EncoderArchitecture* find_encoder_architecture(std::string_view name);

}  // namespace dew
