#include "task/text/trained_tokens.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/arithmetic.h"
#include "base/error.h"
#include "data/text/text_dataset.h"

namespace dew {
namespace {

/// The special tokens that structure the training data, such as a chat template's, from a sample of windows.
std::set<int64_t> special_tokens_in(const Mixture& data) {
  constexpr int64_t kMaxIdsRead = 1 << 22;
  const Tokenizer& tokenizer = data.codec().tokenizer();
  std::set<int64_t> found;
  for (const Mixture::Part& part : data.parts()) {
    const auto& split = part.dataset->split("train").as<TextSplit>();
    if (split.holds_pairs()) continue;  // DPO starts from a model that knows its template
    std::vector<TokenId> ids(split.context() + 1);
    std::vector<float> weights(ids.size());
    const int64_t stride = divide_up(split.elements(), kMaxIdsRead);
    for (int64_t window = 0; window < split.windows(); window += stride) {
      for (const TokenId id : std::span(ids).first(split.read(window, ids, weights))) {
        // Pretraining has already trained the document separators.
        const bool is_known = id == tokenizer.bos() || (id == tokenizer.eos() && !split.is_chat());
        if (tokenizer.is_special(id) && !is_known) found.insert(id);
      }
    }
  }
  return found;
}

}  // namespace

void choose_trained_tokens(Json& lora, const Tokenizer& base, const Mixture& data,
                           const std::string& source) {
  const int64_t known = base.vocab_size();
  const int64_t gained = data.codec().tokenizer().vocab_size() - known;
  Json& tokens = lora["tokens"];
  if (tokens.is_null()) {
    std::set<int64_t> ids = special_tokens_in(data);
    for (int64_t id = known; id < known + gained; ++id) ids.insert(id);
    tokens = ids.empty() || *ids.begin() == known ? Json(gained) : Json(ids);
  }
  const auto is_gained = [&](const Json& id) { return id.is_number() && id >= known; };
  const Json covered =
      tokens.is_array() ? Json(std::count_if(tokens.begin(), tokens.end(), is_gained)) : tokens;
  if (!covered.is_number() || covered >= gained) return;
  throw UsageError(
      "{}: train.lora.tokens is {:.80}, but the tokenizer has {} that the base lacks; leave it out", source,
      to_line(tokens), gained);
}

}  // namespace dew
