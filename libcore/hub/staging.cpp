#include "hub/staging.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/console.h"
#include "base/error.h"
#include "io/file/folder_lock.h"

namespace dew::hub {
namespace {

Path staging_beside(const Path& output) {
  Path real = weakly_canonical(absolute(output));
  if (!real.has_filename()) real = real.parent_path();
  create_directories(real.parent_path());
  // Shortened, so that an output with the longest legal name still has a legal one.
  return real.parent_path() / fmt::format(".{}.dew-fetch", real.filename().string().substr(0, 200));
}

File open_staged(const Path& path, const Path& shown) {
  return {open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666), shown};
}

}  // namespace

Staging::Staging(const Path& output) : output_(output), path_(staging_beside(output)), lock_(-1, path_) {
  while (!try_lock()) continue;
  is_kept_ = !downloads().empty();
}

Staging::~Staging() {
  if (is_kept_) return;
  std::error_code ignored;
  for (const Path& download : downloads()) remove(download, ignored);
  remove(path_ / kLockFile, ignored);
  lock_ = File(-1, path_);  // NFS keeps a removed file in its folder while it is open
  rmdir(path_.c_str());     // fails if the next fetch has moved in
}

File Staging::open(const RemoteFile& file) const {
  File staged = open_staged(path_of(file), output_ / file.name);
  if (staged.descriptor() < 0) throw_file_error(staged.name(), "write");
  return staged;
}

int64_t Staging::bytes_held(const RemoteFile& file) const {
  std::error_code missing;
  const auto size = static_cast<int64_t>(file_size(path_of(file), missing));
  return missing ? 0 : std::min(size, file.size);
}

void Staging::remove_all_but(const std::vector<RemoteFile>& files) const {
  for (const Path& download : downloads()) {
    if (std::ranges::count(files, download.filename().string(), &RemoteFile::checksum) == 0) remove(download);
  }
}

/// False where the last holder has removed the folder or the lock meanwhile.
bool Staging::try_lock() {
  if (mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) throw_file_error(output_, "write");
  if (is_symlink(path_))
    throw DataError("{}: is a link, where fetch keeps its downloads; remove it", path_.string());
  const Path path = path_ / kLockFile;
  File lock = open_staged(path, path_);
  if (lock.descriptor() < 0 && errno == ENOENT) return false;
  if (lock.descriptor() < 0) throw_file_error(path_, "write");
  // Without locks, two fetches only write the same bytes to the same places.
  if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    console::note("waiting for another fetch into {}", output_.string());
    if (flock(lock.descriptor(), LOCK_EX) != 0) throw_file_error(path_, "lock");
  }
  struct stat held {};
  struct stat named {};
  if (fstat(lock.descriptor(), &held) != 0 || stat(path.c_str(), &named) != 0 || held.st_ino != named.st_ino)
    return false;
  lock_ = std::move(lock);
  return true;
}

std::vector<Path> Staging::downloads() const {
  std::vector<Path> paths;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(path_, missing)) {
    const std::string name = entry.path().filename();
    if (name.find_first_not_of("0123456789abcdef") == std::string::npos) paths.push_back(entry.path());
  }
  return paths;
}

}  // namespace dew::hub
