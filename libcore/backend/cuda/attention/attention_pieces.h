#pragma once

#include "backend/cuda/runtime/context.h"
#include "backend/ops/ops.h"

// The kernels between the products of general (unfused) attention. A unit is one key head of one sequence,
// with its group of query heads; units are numbered sequence by sequence.
namespace dew::cuda::general {

/// The same range of positions in each of a range of units.
struct Piece {
  op::Heads heads;
  int64_t length = 0;
  int64_t first_unit = 0;
  int64_t units = 0;
  int64_t first_position = 0;
  int64_t positions = 0;
};

/// Where a piece's heads are in a tensor that has a row for each token. Packed, they are
/// [units, positions, heads_per_unit, dim].
struct HeadColumns {
  Tensor tensor;
  int64_t first_column = 0;
  int64_t heads_per_unit = 1;
};

/// `packed` has the tensor's type.
void pack(const Piece& piece, const HeadColumns& from, void* packed, const Context& context);
void unpack(const Piece& piece, const float* packed, const HeadColumns& to, const Context& context);

/// Each has a row for each packed query head of a piece, and a column for each of `keys` keys.
struct Scores {
  int64_t first_key = 0;
  int64_t keys = 0;
  int64_t row_stride = 0;
  const float* scores = nullptr;     // already scaled, but not capped
  void* weights = nullptr;           // their softmax, of the compute type
  const float* d_weights = nullptr;  // backward only
  void* d_scores = nullptr;          // backward only, of the compute type
};

/// Writes the weights, and the piece's part of op.log_sum.
void softmax(const op::Attention& op, const Piece& piece, const Scores& scores, const Context& context);

/// Writes the weights and d_scores.
void softmax(const op::AttentionBackward& op, const Piece& piece, const Scores& scores,
             const Context& context);

}  // namespace dew::cuda::general
