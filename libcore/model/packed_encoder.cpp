#include "model/packed_encoder.h"

#include <numeric>

namespace dew {
namespace {

/// For each token, the row of the vector that it is pooled into. A slot's last row takes the tokens of none.
constexpr auto kSegmentsInput = "segments";
/// For each vector, 1 over the number of its tokens.
constexpr auto kSharesInput = "pooling";
constexpr auto kPlacesInput = "places";

SequencePacker::Room room_in(Inputs& inputs) {
  return {std::ssize(inputs.get<int32_t>(kSegmentsInput)) / inputs.batch_size(),
          std::ssize(inputs.get<float>(kSharesInput)) / inputs.batch_size() - 1};
}

}  // namespace

int64_t PooledSequences::tokens() const {
  int64_t total = 0;
  for (const std::vector<int32_t>& ids : sequences) total += std::ssize(ids);
  return total;
}

void PooledSequences::add(std::vector<int32_t> ids, ItemPooling pooling, int64_t unpooled) {
  const int64_t first = tokens();
  const int64_t end = first + std::ssize(ids);
  Range pooled{std::min(first + unpooled, end), end};
  if (pooling == ItemPooling::first) pooled = {first, std::min(first + 1, end)};
  if (pooling == ItemPooling::last) pooled = {std::max(end - 1, first), end};
  vectors.push_back(pooled);
  sequences.push_back(std::move(ids));
}

PackedEncoder::Batch::Batch(Inputs& inputs)
    : inputs_(inputs), room_(room_in(inputs)), packer_(inputs.batch_size(), room_) {
  inputs.clear();
  for (int64_t slot = 0; slot < inputs.batch_size(); ++slot) {
    std::ranges::fill(inputs.cleared<int32_t>(kSegmentsInput, slot),
                      static_cast<int32_t>((slot + 1) * (room_.vectors + 1) - 1));
  }
}

std::optional<int64_t> PackedEncoder::Batch::add(const PooledSequences& example) {
  const int64_t tokens = example.tokens();
  const std::optional<SequencePacker::Place> place = packer_.add({tokens, std::ssize(example.vectors)});
  if (!place) return std::nullopt;
  int64_t row = place->row;
  for (const std::vector<int32_t>& ids : example.sequences) {
    fill_packed_sequence(inputs_, place->slot, row, ids);
    row += std::ssize(ids);
  }

  const int64_t first_row = place->slot * room_.rows + place->row;
  const int64_t first_vector = place->slot * (room_.vectors + 1) + place->vector;
  int64_t vector = first_vector;
  for (const Range range : example.vectors) {
    std::ranges::fill(inputs_.get<int32_t>(kSegmentsInput).subspan(first_row + range.begin, range.size()),
                      static_cast<int32_t>(vector));
    inputs_.get<float>(kSharesInput)[vector++] = range.empty() ? 0 : 1 / static_cast<float>(range.size());
  }
  if (inputs_.has(kPlacesInput)) {
    const std::span<int32_t> places = inputs_.get<int32_t>(kPlacesInput).subspan(first_row, tokens);
    std::iota(places.begin(), places.end(), static_cast<int32_t>(examples_ * room_.rows));
  }
  ++examples_;
  tokens_ += tokens;
  return first_vector;
}

Tensor PackedEncoder::operator()(Builder& graph, Room largest) const {
  // Each vector's row costs a row of the head, so very short texts leave some room unused.
  constexpr int64_t kTokensPerVector = 8;
  const Shape column{std::max<int64_t>(largest.rows, 1), 1};
  const int64_t vectors = std::max(largest.vectors, divide_up(column.rows, kTokensPerVector)) + 1;
  AttentionInputs attention = sequence_inputs(graph, column.rows, causal_);
  if (graph.options().training) attention.places = graph.batch_input(kPlacesInput, DType::i32, column);
  const Tensor hidden = transformer_(graph, graph.batch_input("ids", DType::i32, column), attention);
  const Tensor sums = layers::segment_sum(graph, "pooled.sums", hidden,
                                          graph.batch_input(kSegmentsInput, DType::i32, column), vectors);
  return layers::pool(graph, "pooled", sums, graph.batch_input(kSharesInput, DType::f32, {vectors, 1}), 1);
}

}  // namespace dew
