#pragma once

#include <optional>

#include "common/command.h"

namespace dew {

/// --exclude-seen and --include-seen.
class SeenOption {
 public:
  /// This object must outlive the parse.
  void add_to(Command command) {
    const Option excluding =
        command.flag("--exclude-seen", excludes_,
                     "Leave out the labels that a sequence has had (default: as in validation)");
    command.flag("--include-seen", includes_, "Keep them").excludes(excluding);
  }

  std::optional<bool> excludes() const {
    return excludes_ || includes_ ? std::optional(excludes_) : std::nullopt;
  }

 private:
  bool excludes_ = false;
  bool includes_ = false;
};

}  // namespace dew
