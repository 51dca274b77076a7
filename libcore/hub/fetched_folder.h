#pragma once

#include <map>
#include <string>

#include "io/file/file.h"

// The output of a fetch: the repository's files, and a hidden record of where they came from.
namespace dew::hub {

struct FetchRecord {
  std::string repository;
  std::string commit;
  std::map<std::string, std::string> checksums;  // by file name

  bool operator==(const FetchRecord&) const = default;
};

/// Empty unless the folder is an earlier fetch.
FetchRecord read_fetch_record(const Path& folder);

/// Throws a UsageError unless `folder` is missing, empty, or an earlier fetch to which nothing was added.
void require_replaceable_fetch(const Path& folder);

/// Replaces `folder` atomically. `sources` says where each of the record's files lies, and they stay there.
void write_fetched_folder(const Path& folder, const FetchRecord& record,
                          const std::map<std::string, Path>& sources);

}  // namespace dew::hub
