#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/client.h"
#include "hub/listing.h"
#include "io/file/file.h"

namespace dew::hub {

struct FetchOptions {
  std::string repository;
  std::string revision = "main";
  std::optional<std::string> gguf;  // which GGUF model
  std::string folder;
  int64_t retries = http::ClientOptions().retries;
};

struct Fetched {
  std::string commit;
  Path model;  // what to give as a MODEL
  std::vector<RemoteFile> files;
  int64_t downloaded_bytes = 0;  // by this process
};

/// Makes the folder hold the files that dew reads of one commit. It downloads only what neither the folder
/// nor an interrupted fetch has.
Fetched fetch(const FetchOptions& options);

}  // namespace dew::hub
