#include "support/language_models.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <vector>

#include "base/random.h"
#include "model/text_transformer.h"
#include "support/byte_vocabulary.h"

namespace dew::test {

void save_model(const Path& path, const std::string& model, FunctionRef<void(const StoredTensor&)> fill) {
  const CheckpointInfo info{.config = R"({"model":)" + model + "}",
                            .codec = Tokenizer::parse(byte_vocabulary(), "bytes")};
  std::deque<std::vector<float>> memory;
  std::vector<StoredTensor> tensors;
  for (const auto& spec :
       language_model_parameters(stored_model_config(info.config, "test", {.vocab_size = kByteEos + 1}))) {
    tensors.push_back({spec.name, spec.dimensions(), memory.emplace_back(spec.shape.size())});
    fill(tensors.back());
  }
  save_checkpoint(path, info, tensors);
}

void save_random_model(const Path& path, const std::string& model) {
  save_model(path, model, [](const StoredTensor& tensor) {
    const Random random = Random(0).fork(tensor.name);
    const float mean = tensor.name.ends_with("norm.weight") ? 1 : 0;
    for (size_t index = 0; index < tensor.values.size(); ++index) {
      tensor.values[index] = mean + 0.25F * random.normal(index);
    }
  });
}

void save_scripted_model(const Path& path, const std::map<TokenId, TokenId>& next, int64_t context) {
  // The blocks add nothing, so an id's one-hot embedding reaches the head, scaled by the norm to about 16.
  constexpr int64_t kWidth = kByteEos + 1;
  const std::string model =
      fmt::format(R"({{"layers":1,"width":257,"heads":1,"head_dim":8,"ffn_width":8,"context":{}}})", context);
  save_model(path, model, [&](const StoredTensor& tensor) {
    if (tensor.name == "final_norm.weight") std::ranges::fill(tensor.values, 1.0F);
    for (const auto& [from, to] : next) {
      if (tensor.name == "token_embedding.weight") tensor.values[from * kWidth + from] = 1;
      if (tensor.name == "head.weight") tensor.values[to * kWidth + from] = 4;
    }
  });
}

}  // namespace dew::test
