#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "interop/encoding.h"

namespace dew {

/// The number by which a GGUF file gives a tensor's type.
uint32_t ggml_type(Encoding encoding);

/// Nothing for a type that dew does not read.
std::optional<Encoding> encoding_of_ggml_type(uint32_t type);

/// As llama.cpp's documents spell it, such as "IQ4_XS", or else "type 99".
std::string ggml_type_name(uint32_t type);

/// "F32, F16, ...", for messages.
std::string readable_ggml_types();

}  // namespace dew
