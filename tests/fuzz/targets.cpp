#include "fuzz/targets.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/parallel.h"

namespace dew::test {

std::span<const FuzzTarget> fuzz_targets() {
  static constexpr auto kTargets = std::to_array<FuzzTarget>({{"answer", fuzz_answer},
                                                              {"checkpoint", fuzz_checkpoint},
                                                              {"config", fuzz_config},
                                                              {"conversations", fuzz_conversations},
                                                              {"csv", fuzz_csv},
                                                              {"csv-options", fuzz_csv_options},
                                                              {"decision", fuzz_decision},
                                                              {"duration", fuzz_duration},
                                                              {"encoder-config", fuzz_encoder_config},
                                                              {"gguf", fuzz_gguf},
                                                              {"gguf-model", fuzz_gguf_model},
                                                              {"hf-settings", fuzz_hf_settings},
                                                              {"hub-listing", fuzz_hub_listing},
                                                              {"image", fuzz_image},
                                                              {"image-processor", fuzz_image_processor},
                                                              {"jinja", fuzz_jinja},
                                                              {"jinja-program", fuzz_jinja_program},
                                                              {"json", fuzz_json},
                                                              {"json_documents", fuzz_json_documents},
                                                              {"jsonl", fuzz_jsonl},
                                                              {"labels", fuzz_labels},
                                                              {"manifest", fuzz_manifest},
                                                              {"npy", fuzz_npy},
                                                              {"pattern", fuzz_pattern},
                                                              {"peft", fuzz_peft},
                                                              {"reply", fuzz_reply},
                                                              {"requests", fuzz_requests},
                                                              {"safetensors", fuzz_safetensors},
                                                              {"schema", fuzz_schema},
                                                              {"text", fuzz_text},
                                                              {"tokenizer", fuzz_tokenizer},
                                                              {"vocab-txt", fuzz_vocab_txt},
                                                              {"zstd", fuzz_zstd}});
  return kTargets;
}

bool FuzzTarget::accepts(const Scratch& scratch, std::string_view input) const {
  try {
    read(scratch, input);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void expect(bool holds, std::string_view what) {
  if (!holds) throw InternalError("it is not so that {}", what);
}

namespace {

const FuzzTarget& chosen_target() {
  const char* name = std::getenv("DEW_FUZZ_TARGET");  // NOLINT(concurrency-mt-unsafe): no thread runs yet
  const std::span<const FuzzTarget> targets = fuzz_targets();
  const auto found = std::ranges::find(targets, std::string_view(name ? name : ""), &FuzzTarget::name);
  expect(found != targets.end(), "DEW_FUZZ_TARGET names a target");
  set_thread_count(1);
  return *found;
}

}  // namespace
}  // namespace dew::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's own name
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const dew::test::FuzzTarget& target = dew::test::chosen_target();
  static const dew::test::Scratch scratch;
  target.accepts(scratch, {data, size});
  return 0;
}
