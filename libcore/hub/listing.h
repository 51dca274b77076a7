#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

// Reads the hub's answers. Each function throws a DataError that starts with `source`.
namespace dew::hub {

struct RemoteFile {
  std::string name;  // a printable relative path that stays within its folder
  int64_t size = 0;
  bool is_lfs = false;
  /// In hex: the SHA-256 of an LFS file, and git's blob id of any other. Empty where a gated repository
  /// withholds it.
  std::string checksum;
};

/// By name.
using Listing = std::map<std::string, RemoteFile>;

/// The commit's id in a description of a revision.
std::string parse_commit(std::string_view json, const std::string& source);

/// Adds the files in one page of a repository's tree, but for those with control characters in their names.
void parse_tree_page(std::string_view json, const std::string& source, Listing& listing);

}  // namespace dew::hub
