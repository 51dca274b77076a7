#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "hub/listing.h"
#include "io/file/file.h"

struct evp_md_ctx_st;

namespace dew::hub {

/// Checks bytes against the listing's checksum of a file.
class Checksum {
 public:
  explicit Checksum(const RemoteFile& file);

  void add(std::string_view bytes);
  /// Adds the first `size` bytes of `stored`, and shows the progress.
  void add(const File& stored, int64_t size);

  /// Ends the message.
  bool matches();

 private:
  const RemoteFile& file_;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace dew::hub
