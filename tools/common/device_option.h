#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"
#include "common/command.h"

namespace dew {

/// The option --device of a command, with the GPU's switches.
struct DeviceOption {
  std::string name = "auto";
  bool no_cuda_graphs = false;
  bool no_flash_attention = false;

  /// This object must outlive the parse.
  void add_to(Command command);

  /// For "auto", says what it chose. Each rank of a host takes the GPU after that of the one before.
  std::unique_ptr<Backend> open(Seat on_host = {}) const;
};

}  // namespace dew
