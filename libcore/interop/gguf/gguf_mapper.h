#pragma once

#include "interop/key_mapper.h"

namespace dew {

/// What llama.cpp does with RoPE in an architecture, beyond theta and linear scaling.
struct GgufRope {
  bool is_partial = false;
  bool has_yarn = true;
  bool has_divisors = false;  // rope_freqs
  bool has_longrope = false;
};

/// Maps the keys of a GGUF file that start with its architecture's name, given without that. Tensors that are
/// settings count as keys too: see gguf_config.h. It writes only what llama.cpp follows, but reads all that
/// its converter records of a model.
class GgufMapper : public KeyMapper {
 public:
  using KeyMapper::KeyMapper;

  /// The sizes, the norms' epsilon, and whether the head is tied, which it is where there is no
  /// output.weight.
  void sizes(ModelConfig& model);
  /// The heads' sizes, and how they rotate.
  void rope(ModelConfig& model, const GgufRope& support = {});
  /// Those of Llama, each of which a file may have or lack.
  void biases(ModelConfig& model);
  /// Every `period`th layer is full, unless the file says otherwise. 0 is no window.
  void window(ModelConfig& model, int64_t usual_size, int64_t period);

 private:
  void read_scaling(ModelConfig& model, const GgufRope& support);
  void write_scaling(const ModelConfig& model, const GgufRope& support);
};

}  // namespace dew
