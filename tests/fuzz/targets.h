#pragma once

#include <span>
#include <string_view>

#include "support/scratch.h"

namespace dew::test {

/// Hands any bytes to one reader, with the checksums around them made right.
struct FuzzTarget {
  std::string_view name;  // also that of its folder in tests/data/fuzz/
  void (*read)(const Scratch& scratch, std::string_view input);

  /// False where the reader refused the input as it would a user's. Any other exception is a fault.
  bool accepts(const Scratch& scratch, std::string_view input) const;
};

std::span<const FuzzTarget> fuzz_targets();

/// A target reads no more than this of what its input expands to.
constexpr int64_t kMaxFuzzContent = 1 << 20;

/// Throws an InternalError unless `holds`.
void expect(bool holds, std::string_view what);

// In stored_files.cpp.
void fuzz_zstd(const Scratch& scratch, std::string_view input);
void fuzz_safetensors(const Scratch& scratch, std::string_view input);
void fuzz_checkpoint(const Scratch& scratch, std::string_view input);
void fuzz_manifest(const Scratch& scratch, std::string_view input);
void fuzz_npy(const Scratch& scratch, std::string_view input);

// In constraints.cpp.
void fuzz_schema(const Scratch& scratch, std::string_view input);
void fuzz_pattern(const Scratch& scratch, std::string_view input);

// In templates.cpp.
void fuzz_jinja_program(const Scratch& scratch, std::string_view input);
void fuzz_reply(const Scratch& scratch, std::string_view input);

// In foreign_models.cpp.
void fuzz_gguf(const Scratch& scratch, std::string_view input);
void fuzz_gguf_model(const Scratch& scratch, std::string_view input);
void fuzz_peft(const Scratch& scratch, std::string_view input);

// In encoders.cpp.
void fuzz_decision(const Scratch& scratch, std::string_view input);
void fuzz_labels(const Scratch& scratch, std::string_view input);
void fuzz_encoder_config(const Scratch& scratch, std::string_view input);
void fuzz_image_processor(const Scratch& scratch, std::string_view input);

// In hf_settings.cpp.
void fuzz_hf_settings(const Scratch& scratch, std::string_view input);

// In hub_listing.cpp.
void fuzz_hub_listing(const Scratch& scratch, std::string_view input);

// In request_files.cpp.
void fuzz_requests(const Scratch& scratch, std::string_view input);
void fuzz_answer(const Scratch& scratch, std::string_view input);

// In users_files.cpp.
void fuzz_json(const Scratch& scratch, std::string_view input);
void fuzz_config(const Scratch& scratch, std::string_view input);
void fuzz_duration(const Scratch& scratch, std::string_view input);
void fuzz_tokenizer(const Scratch& scratch, std::string_view input);
void fuzz_vocab_txt(const Scratch& scratch, std::string_view input);
void fuzz_jinja(const Scratch& scratch, std::string_view input);
void fuzz_csv(const Scratch& scratch, std::string_view input);
void fuzz_json_documents(const Scratch& scratch, std::string_view input);
void fuzz_csv_options(const Scratch& scratch, std::string_view input);
void fuzz_jsonl(const Scratch& scratch, std::string_view input);
void fuzz_conversations(const Scratch& scratch, std::string_view input);
void fuzz_image(const Scratch& scratch, std::string_view input);
void fuzz_text(const Scratch& scratch, std::string_view input);

}  // namespace dew::test
