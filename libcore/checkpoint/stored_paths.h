#pragma once

#include <string>

#include "io/file/file.h"

// Files that get shared never store an absolute path.
namespace dew {

/// Whether a run's setting, by its dotted key, holds a path.
bool is_path_setting(const std::string& key);

/// The JSON text of a training config, with each absolute path reduced to its basename.
std::string without_absolute_paths(const std::string& config);

/// The basename of an absolute path. A relative path is unchanged.
std::string last_name_if_absolute(const std::string& path);

/// `target` relative to the folder of `file`. If they share only the root, just its basename, because the
/// relative path would reveal the absolute one.
std::string path_from(const Path& file, const Path& target);

/// Resolves a path that is stored in `file`.
std::string path_named_by(const Path& file, const Path& stored);

}  // namespace dew
