#pragma once

#include <functional>
#include <string>

#include "common/command.h"
#include "io/file/file.h"

// The one place that checks what -o may overwrite.
namespace dew {

/// What a command writes.
struct OutputKind {
  std::string name;  // for messages: "a tokenizer"
  /// Whether the command could have written this non-empty file. Throwing an Error means no.
  std::function<bool(const Path&)> matches;
  /// Whether the output may overwrite one of the command's inputs.
  bool works_in_place = false;
};

/// Adds --force, and refuses, before the command runs, an --output that would replace:
/// - an input, by whatever name;
/// - without --force, a file that is neither empty nor of `kind`, or a run's, dataset's or model's own.
void guard_output(Command command, OutputKind kind);
/// The same, where the kind depends on other options. `kind` is called after the parse.
void guard_output(Command command, std::function<OutputKind()> kind);

/// For an --output that is a folder: it must hold no input. Its writer checks what else it holds.
void guard_output_folder(Command command);

/// Throws unless `path` may be replaced. For an output whose path is a default, and not given with -o.
void require_replaceable(Command command, const Path& path, const OutputKind& kind);

}  // namespace dew
