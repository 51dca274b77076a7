#include "objective/items/contrastive.h"

#include <numeric>

#include "base/error.h"
#include "io/json/settings.h"
#include "objective/items/item_passes.h"

namespace dew {
namespace {

/// No op reads it. For each pair of a micro-batch it holds a PairNote, and after the last, zeros.
constexpr auto kPairsInput = "pairs";

struct PairNote {
  InBatchLoss::Keys keys;
  uint64_t row = 0;
};

LossTerm pair_term() {
  return {.name = "contrastive"};
}

std::span<PairNote> room_for_notes(Inputs& inputs) {
  const std::span<uint64_t> words = inputs.get<uint64_t>(kPairsInput);
  return {reinterpret_cast<PairNote*>(words.data()), words.size_bytes() / sizeof(PairNote)};
}

std::span<const PairNote> notes_in(Inputs& inputs) {
  const std::span<const PairNote> all = room_for_notes(inputs);
  return {all.begin(), std::ranges::find_if(all, [](const PairNote& note) { return note.keys.texts == 0; })};
}

uint64_t hash_of(std::span<const TokenId> ids) {
  Random hash(ids.size());
  for (const TokenId id : ids) hash = hash.fork(id);
  return hash.bits(0);
}

class ContrastiveLoss final : public OutputLoss {
 public:
  ContrastiveLoss(Backend& backend, const InBatchLoss::Options& options) : loss_(backend, options) {}

  bool spans_batch() const override { return true; }

  std::string share(Inputs& inputs, std::span<const float> outputs) override {
    std::string pairs;
    for (const PairNote& note : notes_in(inputs))
      loss_.append(note.keys, outputs.subspan(note.row * loss_.width()), pairs);
    return pairs;
  }

  void receive(std::string_view shared) override { losses_ = loss_.run(shared).losses; }

  void differentiate(Inputs& inputs, std::span<const float> /*outputs*/, int64_t first) override {
    const LossTerm term = pair_term();
    const float scale = inputs.get<float>(term.scale_input())[0];
    for (const PairNote& note : notes_in(inputs)) {
      inputs.get<float>(term.losses_input())[note.row] = losses_[first];
      float* to = &inputs.get<float>(term.gradient_input())[note.row * loss_.width()];
      for (int64_t text = 0; text < static_cast<int64_t>(note.keys.texts); ++text) {
        for (const float value : loss_.gradient(first, text)) *to++ = scale * value;
      }
      ++first;
    }
  }

 private:
  InBatchLoss loss_;
  std::vector<float> losses_;
};

class PairScorer final : public Scorer {
 public:
  PairScorer(const ContrastiveObjective& objective, Weights& weights, const InBatchLoss::Options& options)
      : objective_(objective), passes_(objective, weights), loss_(weights.backend(), options) {}

  void add(std::span<const Example> groups, Evaluation& totals) override {
    totals.terms.resize(1);
    for (const Example& group : groups) {
      std::vector<Item> pairs;
      for (const int64_t anchor : objective_.scored_anchors(group))
        pairs.push_back(objective_.read_pair({group.split, anchor}));
      if (pairs.empty()) continue;
      std::string batch;
      passes_.each(pairs, [&](size_t index, std::span<const float> vectors) {
        loss_.append(objective_.keys_of(pairs[index]), vectors, batch);
      });
      const InBatchLoss::Result& result = loss_.run(batch);
      totals.terms[0].loss_sum += std::accumulate(result.losses.begin(), result.losses.end(), 0.0);
      totals.terms[0].metric_sum += std::accumulate(result.hits.begin(), result.hits.end(), 0.0);
      totals.tally += {.counts = {static_cast<double>(pairs.size())}};
    }
  }

 private:
  const ContrastiveObjective& objective_;
  ItemPasses passes_;
  InBatchLoss loss_;
};

}  // namespace

ContrastiveObjective::ContrastiveObjective(Settings& settings, const ModelConfig& model,
                                           const ItemSchema& schema)
    : ItemObjective(settings, schema),
      width_(model.width),
      scale_(static_cast<float>(settings.number("scale", 20, {.least = 1e-3, .most = 1000}))),
      pooling_(read_item_pooling(settings, model)),
      prompt_text_(settings.text("prompt").value_or("")),
      prompt_(schema.tokenizer.value().encode(prompt_text_)),
      pools_prompt_(prompt_.empty() || settings.boolean("pools_prompt", true)),
      max_tokens_(settings.integer(
          "max_tokens", std::min(schema.text_length + std::ssize(prompt_), model.context), 2, model.context)),
      encoder_(settings, scope(), model, schema, {max_tokens_, 1}) {}

void ContrastiveObjective::make_room(const ItemSplit& split, bool is_trained) {
  const bool has_classes = schema().texts == TextKind::single;
  const ItemSplit::Largest largest = split.largest();
  const int64_t texts = has_classes ? 2 : largest.texts;
  scores_negatives_ = scores_negatives_ || texts > 2;
  trains_negatives_ = trains_negatives_ || (is_trained && texts > 2);
  encoder_.fit({(has_classes ? 2 : 1) * largest.tokens + texts * std::ssize(prompt_), texts}, is_trained);
  if (!has_classes || classes_.contains(&split)) return;
  auto& [members, paired] = classes_[&split];
  members.resize(schema().classes.size());
  for (int64_t index = 0; const uint32_t label : split.classes()) members[label].push_back(index++);
  for (int64_t index = 0; const uint32_t label : split.classes()) {
    if (members[label].size() > 1) paired.push_back(index);
    ++index;
  }
}

int64_t ContrastiveObjective::anchor_count(const Split& split) const {
  return schema().texts == TextKind::pairs ? examples(split) : std::ssize(classes_.at(&split).paired);
}

int64_t ContrastiveObjective::scored_examples(const Split& split) const {
  return std::max<int64_t>(1, divide_up(anchor_count(split), kScoredPairs));
}

std::vector<int64_t> ContrastiveObjective::scored_anchors(const Example& group) const {
  const Split& split = *group.split;
  std::vector<int64_t> anchors;
  // Strided, since a file is often sorted by class.
  for (int64_t at = group.index; at < anchor_count(split); at += scored_examples(split))
    anchors.push_back(schema().texts == TextKind::pairs ? at : classes_.at(&split).paired[at]);
  return anchors;
}

Item ContrastiveObjective::read_pair(const Example& example) const {
  Item item = read(example);
  if (schema().texts == TextKind::pairs) return item;
  const std::vector<int64_t>& members = classes_.at(example.split).members[std::llround(item.label)];
  const size_t own = std::ranges::lower_bound(members, example.index) - members.begin();
  const size_t step = members.size() > 1 ? 1 + example.random().below(members.size() - 1, 0) : 0;
  item.more_texts = {example.split->as<ItemSplit>().read_texts(members[(own + step) % members.size()]).ids};
  return item;
}

InBatchLoss::Keys ContrastiveObjective::keys_of(const Item& pair) const {
  const auto label = static_cast<uint64_t>(pair.label);
  if (schema().texts == TextKind::single) return {.of = {label, label}};
  InBatchLoss::Keys keys{.of = {hash_of(pair.ids)}, .texts = 1};
  for (const std::vector<TokenId>& ids : pair.more_texts) keys.of.at(keys.texts++) = hash_of(ids);
  return keys;
}

/// `embed` encodes the prompt and the text as one, and a token may span the two, as a space and a word do.
void ContrastiveObjective::add_prompt(std::vector<TokenId>& ids) const {
  const Tokenizer& tokenizer = schema().tokenizer.value();
  const auto first = ids.begin() + (schema().add_bos ? 1 : 0);
  const auto end = ids.end() - (tokenizer.eos() ? 1 : 0);
  const std::vector<TokenId> body(first, std::max(first, end));
  const std::string text = tokenizer.decode(body);
  std::vector<TokenId> joined = tokenizer.encode(prompt_text_ + text);
  if (joined.size() > prompt_.size() + body.size() || tokenizer.encode(text) != body) {
    joined = prompt_;
    joined.insert(joined.end(), body.begin(), body.end());
  }
  ids.insert(ids.erase(first, first + std::ssize(body)), joined.begin(), joined.end());
}

PooledSequences ContrastiveObjective::sequences_of(const Item& pair) const {
  PooledSequences example;
  const auto add = [&](std::vector<TokenId> ids) {
    const int64_t opening = schema().add_bos ? 1 : 0;
    if (!prompt_.empty()) add_prompt(ids);
    if (std::ssize(ids) > max_tokens_) ids.erase(ids.begin() + max_tokens_ - 1, ids.end() - 1);
    example.add(std::move(ids), pooling_, pools_prompt_ ? 0 : opening + std::ssize(prompt_));
  };
  add(pair.ids);
  std::ranges::for_each(pair.more_texts, add);
  return example;
}

Tensor ContrastiveObjective::build_features(Builder& graph) const {
  return layers::unit_length(graph, "vectors", encoder_(graph));
}

FilledItems ContrastiveObjective::fill_features(Inputs& inputs, std::span<const Item> items) const {
  return ItemTextEncoder::fill(inputs, std::ssize(items),
                               [&](int64_t index) { return sequences_of(items[index]); });
}

std::vector<LossTerm> ContrastiveObjective::build(Builder& graph) const {
  LossTerm term = pair_term();
  const Tensor vectors = build_features(graph);
  graph.batch_input(kPairsInput, DType::u64,
                    {graph.info(vectors).example_rows, sizeof(PairNote) / sizeof(uint64_t)});
  term.defer(graph, vectors);
  return {term};
}

MicroBatch ContrastiveObjective::pack(Inputs& inputs, std::span<const Example> examples) const {
  std::vector<InBatchLoss::Keys> keys;
  const FilledItems filled = ItemTextEncoder::fill(inputs, std::ssize(examples), [&](int64_t index) {
    const Item pair = read_pair(examples[index]);
    keys.push_back(keys_of(pair));
    return sequences_of(pair);
  });
  const int64_t count = std::ssize(filled.rows);
  for (int64_t index = 0; index < count; ++index)
    room_for_notes(inputs)[index] = {keys[index], static_cast<uint64_t>(filled.rows[index])};
  return filled.micro_batch();
}

std::unique_ptr<OutputLoss> ContrastiveObjective::make_output_loss(Backend& backend, int64_t batch) const {
  if (batch > InBatchLoss::kMaxPairs || (batch < 2 && !trains_negatives_))
    throw UsageError(
        "train.batch is {}, and must be from 2 to {}, since a pair's negatives are the other pairs", batch,
        InBatchLoss::kMaxPairs);
  return std::make_unique<ContrastiveLoss>(backend,
                                           InBatchLoss::Options{batch, width_, scale_, trains_negatives_});
}

std::unique_ptr<Scorer> ContrastiveObjective::make_scorer(Weights& weights, int64_t /*batch*/) const {
  return std::make_unique<PairScorer>(*this, weights,
                                      InBatchLoss::Options{kScoredPairs, width_, scale_, scores_negatives_});
}

Metrics ContrastiveObjective::metrics(const Evaluation& evaluation) const {
  Metrics all = ItemObjective::metrics(evaluation);
  all.add("accuracy", evaluation.accuracy());
  return all;
}

}  // namespace dew
