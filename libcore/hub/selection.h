#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "hub/listing.h"
#include "io/json/json.h"

// Which of a repository's files dew reads.
namespace dew::hub {

struct Selection {
  std::vector<RemoteFile> files;
  std::string model;  // the file to give as a MODEL; empty where that is the folder
};

/// A transformers model or a PEFT adapter, or else a GGUF file. `gguf` asks for one of those, by its name or
/// its type. `read` fetches the small files that name others. Throws where there are no such weights.
Selection select_files(const std::string& repository, const Listing& listing,
                       const std::optional<std::string>& gguf, FunctionRef<Json(const RemoteFile&)> read);

}  // namespace dew::hub
