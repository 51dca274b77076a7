// Targets for published encoders, and for the inputs of what is made of them.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "data/items/label_set.h"
#include "data/items/questions.h"
#include "fuzz/targets.h"
#include "interop/hf/image_processor.h"
#include "interop/model_folder.h"
#include "io/documents/record_parser.h"
#include "support/byte_vocabulary.h"
#include "support/paths.h"

namespace dew::test {

void fuzz_decision(const Scratch& /*scratch*/, std::string_view input) {
  static const ItemSchema schema{.tokenizer = Tokenizer::parse(byte_vocabulary(), "bytes"),
                                 .text_length = 96};
  const Decision decision =
      read_decision(Record{.place = "line 1", .text = std::string(input)}.object(), "line 1");
  expect(!decision.questions.empty(), "a decision has a question");
  const std::vector<TokenId> state = schema.tokenizer.value().encode(decision.state);
  for (const TypedQuestion& question : decision.questions) {
    const std::vector<float>& targets = question.targets;
    expect(question.keys.size() >= 2 && question.keys.size() == question.options.size(),
           "each option has a key");
    expect(targets.empty() || (targets.size() == question.keys.size() && std::ranges::min(targets) >= 0 &&
                               std::abs(std::accumulate(targets.begin(), targets.end(), 0.0) - 1) < 1e-4),
           "targets are a distribution over the options");
    const Item item = encode_question(question, state, schema, "line 1").first;
    expect(std::ssize(item.ids) + tokens_beside_state(item) <= schema.text_length,
           "a question fits the context");
  }
}

/// The input has a cell on each line.
void fuzz_labels(const Scratch& /*scratch*/, std::string_view input) {
  LabelSplitter splitter;
  while (!input.empty()) {
    const std::string_view cell = input.substr(0, input.find('\n'));
    input.remove_prefix(std::min(input.size(), cell.size() + 1));
    for (const std::string& name : splitter.split(cell))
      expect(!name.empty() && name.front() != ' ' && name.back() != ' ', "a label is trimmed, and not empty");
  }
}

/// The input is the config.json of the tiny BERT, or of the tiny DINOv2 if it has a patch.
void fuzz_encoder_config(const Scratch& scratch, std::string_view input) {
  const std::string name = input.find("patch_size") == std::string_view::npos ? "bert" : "dinov2";
  if (!scratch.has(name)) std::filesystem::copy(source_path("tests/data/encoders") / name, scratch / name);
  scratch.write(name + "/config.json", input);
  open_model(scratch / name).verify();
}

void fuzz_image_processor(const Scratch& scratch, std::string_view input) {
  constexpr int64_t kMaxSide = 64;
  scratch.write(kImageProcessorFile, input);
  const ImageProcessor processor = read_image_processor(scratch.path(), "dinov2", 3);
  expect(processor.mean.size() == 3 && processor.deviation.size() == 3 &&
             std::ranges::min(processor.deviation) > 0,
         "each channel has a scale");
  if (std::max(processor.size, processor.resampling.short_side) > kMaxSide) return;
  const Image image = resized(Image({1, 5, 13, 3}, 77),
                              {processor.size, processor.size, processor.fit, processor.resampling});
  expect(std::ranges::count(image.bytes, 77) == 3 * processor.size * processor.size,
         "a plain picture stays plain");
}

}  // namespace dew::test
