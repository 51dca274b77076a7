#include "interop/gguf/ggml_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace dew {
namespace {

/// By number. Some are no longer in llama.cpp, but still in published files.
constexpr auto kGgmlTypeNames = std::to_array<std::string_view>(
    {"F32",   "F16",        "Q4_0",       "Q4_1",       "Q4_2",     "Q4_3",     "Q5_0",
     "Q5_1",  "Q8_0",       "Q8_1",       "Q2_K",       "Q3_K",     "Q4_K",     "Q5_K",
     "Q6_K",  "Q8_K",       "IQ2_XXS",    "IQ2_XS",     "IQ3_XXS",  "IQ1_S",    "IQ4_NL",
     "IQ3_S", "IQ2_S",      "IQ4_XS",     "I8",         "I16",      "I32",      "I64",
     "F64",   "IQ1_M",      "BF16",       "Q4_0_4_4",   "Q4_0_4_8", "Q4_0_8_8", "TQ1_0",
     "TQ2_0", "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4",    "NVFP4"});

struct ReadableType {
  Encoding encoding;
  uint32_t type;
};

constexpr auto kReadableTypes = std::to_array<ReadableType>({{Encoding::f32, 0},
                                                             {Encoding::f16, 1},
                                                             {Encoding::bf16, 30},
                                                             {Encoding::q8_0, 8},
                                                             {Encoding::q4_0, 2},
                                                             {Encoding::q4_1, 3},
                                                             {Encoding::q5_0, 6},
                                                             {Encoding::q5_1, 7},
                                                             {Encoding::q4_k, 12},
                                                             {Encoding::q5_k, 13},
                                                             {Encoding::q6_k, 14}});

}  // namespace

uint32_t ggml_type(Encoding encoding) {
  return std::ranges::find(kReadableTypes, encoding, &ReadableType::encoding)->type;
}

std::optional<Encoding> encoding_of_ggml_type(uint32_t type) {
  const auto found = std::ranges::find(kReadableTypes, type, &ReadableType::type);
  return found == kReadableTypes.end() ? std::nullopt : std::optional(found->encoding);
}

std::string ggml_type_name(uint32_t type) {
  return type < kGgmlTypeNames.size() ? std::string(kGgmlTypeNames[type]) : fmt::format("type {}", type);
}

std::string readable_ggml_types() {
  std::string names;
  for (const ReadableType& readable : kReadableTypes) {
    names.append(names.empty() ? "" : ", ").append(kGgmlTypeNames[readable.type]);
  }
  return names;
}

}  // namespace dew
