#include <algorithm>
#include <nlohmann/json.hpp>

#include "fuzz/targets.h"
#include "interop/hf/generation_defaults.h"
#include "interop/hf/hf_files.h"
#include "interop/hf/sentence_settings.h"
#include "support/paths.h"

namespace dew::test {

/// The input is the files beside a vocab.json, with a form feed between each two.
void fuzz_hf_settings(const Scratch& scratch, std::string_view input) {
  static const std::string vocab =
      read_file(source_path("tests/data/cases/models/vocab-and-merges/vocab.json"));
  std::filesystem::create_directories(scratch / "1_Pooling");
  for (const char* name :
       {"merges.txt", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
        "generation_config.json", "modules.json", "1_Pooling/config.json"}) {
    const std::string_view content = input.substr(0, input.find('\f'));
    input.remove_prefix(std::min(input.size(), content.size() + 1));
    scratch.write(name, content);
  }
  const Tokenizer tokenizer = Tokenizer::load(scratch.write("vocab.json", vocab));
  const Json files = read_hf_files(scratch.path(), Json::object(), tokenizer);
  jinja_templates(files);
  read_sentence_settings(files, "model");
  const Json section = from_hf_generation(object_at(files, "generation_config.json"));
  const GenerationDefaults defaults = read_generation_defaults(section, "model", tokenizer.vocab_size());
  const GenerationDefaults back = read_generation_defaults(from_hf_generation(to_hf_generation(section)),
                                                           "model", tokenizer.vocab_size());
  expect(back.rules == defaults.rules && back.temperature.value_or(1) == defaults.temperature.value_or(1),
         "generation defaults survive an export");
}

}  // namespace dew::test
