#pragma once

#include <string>

#include "common/command.h"

namespace dew {

/// What --help says of a MODEL argument.
constexpr const char* kModelHelp =
    "A checkpoint, a run (RUN, RUN:latest, RUN:best, RUN:STEP), a GGUF file, or a Hugging Face, PEFT or "
    "PyTensorForge folder";

/// For a command that may meet a LoRA checkpoint. `base` must outlive the parse.
inline void add_base_option(Command command, std::string& base) {
  command.option("--base", base, "The base of a PEFT folder, or of a LoRA checkpoint if it has moved")
      .value_name("MODEL");
}

/// For a command that takes a LoRA checkpoint without its base.
inline void add_peft_base_option(Command command, std::string& base) {
  command.option("--base", base, "The base of a PEFT folder").value_name("MODEL");
}

}  // namespace dew
