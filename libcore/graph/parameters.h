#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/ops/panels.h"

namespace dew {

/// The flat buffers that hold one number for each parameter.
namespace pools {
inline const std::string kWeights = "weights";
inline const std::string kRoundedWeights = "weights in bf16";
inline const std::string kPackedWeights = "packed weights";
inline const std::string kGradients = "gradients";
inline const std::string kAverage = "average";
}  // namespace pools

/// Decides how a parameter is optimised. A head is any linear map that Muon leaves to AdamW. A step updates
/// only those rows of a sparse embedding that it looked up.
enum class Role : uint8_t { matrix, head, embedding, vector, sparse_embedding };

/// Rows of a fused linear map that other formats, and LoRA, treat as a map of their own: q of qkv.
struct FusedPart {
  std::string name;
  int64_t first_row = 0;
  int64_t rows = 0;
};

struct ParameterSpec {
  std::string name;
  Shape shape;  // a linear map is [out, in]; a vector is [1, size]
  Role role = Role::matrix;
  float initial_mean = 0;
  float initial_deviation = 0;
  bool per_class = false;  // it has a row or an entry for each class, so it is padded like the logits
  bool trainable = true;
  std::vector<FusedPart> parts;
  int64_t head_rows = 0;  // in a projection to attention heads: the rows of each
  /// The second model that it belongs to, such as a teacher, or empty. Checkpoints leave it out.
  std::string frozen_set;
  std::optional<DType> held_as;  // in a frozen set: the type of its panels, unless it stays in f32

  /// Its name in the model that it is loaded from.
  std::string source_name() const { return frozen_set.empty() ? name : name.substr(frozen_set.size() + 1); }
  /// Linear maps and the token embedding can be held as panels.
  bool can_be_packed() const { return role != Role::vector && (role != Role::embedding || per_class); }
  /// As stored in files: a vector has one dimension.
  std::vector<int64_t> dimensions() const {
    return role == Role::vector ? std::vector{shape.cols} : std::vector{shape.rows, shape.cols};
  }
};

/// The type of a matrix's panels, or nothing for one that stays dense.
using Packing = std::function<std::optional<DType>(const ParameterSpec&)>;

/// Where a layer declares its parameters, under a prefix such as "blocks.0.attention". The layer keeps what
/// declare() returns and passes that to the graph, so no name is spelt twice.
class ParameterScope {
 public:
  /// Collects nothing, for a model whose weights are laid out already.
  ParameterScope() = default;
  /// The list must outlive the scope, but not the layers.
  explicit ParameterScope(std::vector<ParameterSpec>& declared) : declared_(&declared) {}

  const std::string& name() const { return name_; }
  ParameterScope operator/(std::string_view child) const;
  /// The same list, with no prefix and nothing frozen.
  ParameterScope root() const { return declared_ == nullptr ? ParameterScope() : ParameterScope(*declared_); }
  /// Parameters declared there are not trained, and are loaded from another model.
  ParameterScope frozen() const;
  /// A frozen child for a second model. See ParameterSpec::frozen_set.
  ParameterScope frozen_set(const std::string& set, Packing packing) const;

  /// Returns `spec` under its full name.
  ParameterSpec declare(ParameterSpec spec) const;

 private:
  std::vector<ParameterSpec>* declared_ = nullptr;
  std::string name_;
  bool is_frozen_ = false;
  std::string frozen_set_;
  Packing packing_;
};

struct Parameter : ParameterSpec {
  Shape padded;        // the padding comes last and stays at zero
  int64_t offset = 0;  // in elements; if packed, in bytes of the packed weights
  op::Panels panels;   // their shapes, if packed

  bool is_packed() const { return bool{panels.values}; }
  int64_t scales_offset() const { return offset + panels.values.bytes(); }
};

/// Where each parameter is in a flat buffer. Trainable ones come first, ordered by role and shape, so that
/// one op can update a whole role, and matrices of one shape form a stack.
class ParameterLayout {
 public:
  /// With `packing`, linear maps and the token embedding may leave the flat buffer for panels.
  ParameterLayout(std::vector<ParameterSpec> specs, int64_t class_multiple, const Packing& packing = nullptr);

  /// In buffer order.
  const std::vector<Parameter>& all() const { return parameters_; }
  const Parameter& at(const std::string& name) const;
  bool has(const std::string& name) const { return index_.contains(name); }

  /// Elements in the buffer, padding included.
  int64_t size() const { return size_; }
  int64_t trainable_size() const { return trainable_size_; }
  int64_t packed_bytes() const { return packed_bytes_; }
  /// The number of parameters, without padding or frozen sets.
  int64_t count() const;
  int64_t trainable_count() const;

 private:
  std::vector<Parameter> parameters_;
  std::map<std::string, size_t> index_;
  int64_t size_ = 0;
  int64_t trainable_size_ = 0;
  int64_t packed_bytes_ = 0;
};

}  // namespace dew
