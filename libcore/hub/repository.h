#pragma once

#include "http/client.h"
#include "hub/environment.h"
#include "hub/listing.h"

namespace dew::hub {

/// One commit of a model's repository, through the hub's HTTP API. An error names the cause and the remedy.
class Repository {
 public:
  /// Resolves `revision`, a branch, tag or commit, and lists the files.
  Repository(std::string name, const std::string& revision, const Environment& environment);

  const std::string& name() const { return name_; }
  const std::string& commit() const { return commit_; }
  const Listing& files() const { return files_; }

  /// Throws where the hub withholds the file's checksum, as it then does the file.
  void require_access(const RemoteFile& file) const;

  /// Hands `write` the file's bytes from `offset` on. They are not verified.
  void download(const RemoteFile& file, int64_t offset, FunctionRef<void(std::string_view)> write);

 private:
  http::Response get(const http::Url& url);
  void list_files();
  [[noreturn]] void throw_refusal(const http::Response& response, const std::string& subject) const;
  std::string gate_remedy() const;

  std::string name_;
  std::string revision_;
  std::string token_source_;
  http::Client client_;
  std::string commit_;
  Listing files_;
};

}  // namespace dew::hub
