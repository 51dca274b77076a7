#pragma once

#include <vector>

#include "hub/listing.h"
#include "io/file/file.h"

namespace dew::hub {

/// The hidden folder beside an output, where downloads lie until all are complete. It outlasts the process.
/// Files are named by their checksums, so that a download resumes only with the same content.
class Staging {
 public:
  /// Takes the folder's lock, and waits while another fetch holds it.
  explicit Staging(const Path& output);
  /// Removes the folder unless it is kept.
  ~Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  const Path& path() const { return path_; }
  Path path_of(const RemoteFile& file) const { return path_ / file.checksum; }

  /// To read and write. It is created where it is missing, and its errors give its path in the output.
  File open(const RemoteFile& file) const;
  int64_t bytes_held(const RemoteFile& file) const;
  void remove_all_but(const std::vector<RemoteFile>& files) const;

  /// At first it is kept only if it holds an earlier process's downloads.
  void set_kept(bool kept) { is_kept_ = kept; }

 private:
  bool try_lock();
  std::vector<Path> downloads() const;

  Path output_;
  Path path_;
  File lock_;
  bool is_kept_ = false;
};

}  // namespace dew::hub
