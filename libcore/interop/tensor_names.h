#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/model_config.h"

namespace dew {

/// How a format orders the rows of the query, key and value projections.
enum class RowOrder : uint8_t {
  plain,
  rope_pairs,  // in a query or key head, element i is next to element i + h/2, with which it rotates
  by_head,     // each head's queries, keys and values in turn
};

/// How a format names and stores the tensors of one architecture.
struct Naming {
  using Modules = std::map<std::string_view, std::string_view>;

  std::string_view base;    // starts every name but those of `heads`
  std::string_view blocks;  // comes before a block's index
  /// By dew's name for the module, within its block. Where the fused "attention.qkv" or "mlp.gate_up" is not
  /// listed, its parts are: "attention.q", "attention.k" and "attention.v", or "mlp.gate" and "mlp.up".
  Modules modules;
  RowOrder order = RowOrder::plain;
  std::vector<Role> transposed;  // the matrices that are stored [in, out]
  float gain_offset = 0;         // a norm's gain is this plus the stored value
  /// Replaces ".weight" or ".bias", if set.
  std::string_view (*suffix)(std::string_view module, bool is_bias) = nullptr;
  std::vector<std::string_view> heads = {"head"};

  /// With these modules added or renamed.
  Naming with(std::initializer_list<Modules::value_type> changes) const;
  Naming with_order(RowOrder rows) const;
  Naming with_gain_offset(float offset) const;
};

/// Llama's names, from which most architectures depart little.
Naming hf_llama_names();
Naming gguf_llama_names();

/// A tensor of another format: a range of rows of one of dew's.
struct Piece {
  std::string name;
  std::string weight;  // dew's name
  Role role = Role::matrix;
  int64_t first_row = 0;
  int64_t rows = 0;  // of a vector, its entries
  int64_t cols = 1;
  bool transposed = false;  // the other format stores it [in, out]
  RowOrder order = RowOrder::plain;
  int64_t head_dim = 1;               // under every order, a head's rows stay together
  float offset = 0;                   // dew's values are this plus the stored ones
  std::vector<int64_t> stored_shape;  // if the other format has more dimensions, in the same order

  int64_t elements() const { return rows * cols; }
  /// As the other format stores it.
  std::vector<int64_t> shape() const;
  /// The row of dew's, counted from `first_row`, that the other format stores as its row `stored`.
  int64_t own_row(int64_t stored) const;
  /// The inverse.
  int64_t stored_row(int64_t own) const;
};

/// In the order of the model's parameters. The naming must suit the model.
std::vector<Piece> pieces_of(const ModelConfig& config, const Naming& naming);
std::vector<Piece> pieces_of(std::span<const ParameterSpec> parameters, const ModelConfig& config,
                             const Naming& naming);

}  // namespace dew
