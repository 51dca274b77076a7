#include "hub/fetch.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/units.h"
#include "hub/checksum.h"
#include "hub/fetched_folder.h"
#include "hub/repository.h"
#include "hub/selection.h"
#include "hub/staging.h"
#include "io/file/byte_stream.h"

namespace dew::hub {
namespace {

class Fetcher {
 public:
  Fetcher(Repository& repository, const Path& folder)
      : repository_(repository), folder_(folder), staging_(folder), earlier_(read_fetch_record(folder)) {}

  Fetched run(const std::optional<std::string>& gguf) {
    const Selection selection = select_files(repository_.name(), repository_.files(), gguf,
                                             [&](const RemoteFile& file) { return read_json(file); });
    FetchRecord record{.repository = repository_.name(), .commit = repository_.commit()};
    std::vector<RemoteFile> missing;
    for (const RemoteFile& file : selection.files) {
      record.checksums[file.name] = file.checksum;
      if (!find_verified(file)) missing.push_back(file);
    }
    staging_.remove_all_but(selection.files);
    if (!missing.empty()) download_all(missing);
    // config.json is read before it is known to be needed.
    std::erase_if(verified_, [&](const auto& entry) { return !record.checksums.contains(entry.first); });
    const auto is_in_place = [&](const auto& entry) { return entry.second == folder_ / entry.first; };
    if (record != earlier_ || !std::ranges::all_of(verified_, is_in_place))
      write_fetched_folder(folder_, record, verified_);
    staging_.set_kept(false);
    return {.commit = record.commit,
            .model = selection.model.empty() ? folder_ : folder_ / selection.model,
            .files = selection.files,
            .downloaded_bytes = downloaded_};
  }

 private:
  Json read_json(const RemoteFile& file) {
    const std::string source = repository_.name() + "/" + file.name;
    if (file.size > kMaxJsonFileBytes)
      throw DataError("{}: is larger than the limit of {} for JSON", source, format_bytes(kMaxJsonFileBytes));
    if (!find_verified(file)) download(file, nullptr);
    const std::string text = read_file(verified_.at(file.name));
    return parse_json(text.substr(text.starts_with(kUtf8Mark) ? kUtf8Mark.size() : 0), source);
  }

  /// Whether the file has been downloaded, or lies unchanged in the folder.
  bool find_verified(const RemoteFile& file) {
    if (verified_.contains(file.name)) return true;
    repository_.require_access(file);
    const Path path = folder_ / file.name;
    const auto recorded = earlier_.checksums.find(file.name);
    if (recorded == earlier_.checksums.end() || recorded->second != file.checksum || !exists(path))
      return false;
    const File stored = File::open_to_read(path);
    Checksum checksum(file);
    checksum.add(stored, stored.size());
    if (checksum.matches()) return verified_.emplace(file.name, path).second;
    console::warn("{}: has changed since it was fetched, and will be replaced", path.string());
    return false;
  }

  int64_t bytes_held(const std::vector<RemoteFile>& files) const {
    int64_t bytes = 0;
    for (const RemoteFile& file : files) bytes += staging_.bytes_held(file);
    return bytes;
  }

  void require_room(int64_t bytes) const {
    const std::filesystem::space_info disk = space(staging_.path());
    // Some network file systems report no capacity at all.
    if (disk.capacity == 0 || static_cast<uint64_t>(bytes) <= disk.available) return;
    throw DataError(
        "{}: needs {} more, but its disk has {} free; make room, or give a folder on another disk",
        folder_.string(), format_bytes(bytes), format_bytes(static_cast<int64_t>(disk.available)));
  }

  void download_all(const std::vector<RemoteFile>& files) {
    int64_t total = 0;
    for (const RemoteFile& file : files) total += file.size;
    const int64_t held = bytes_held(files);
    require_room(total - held);
    console::note("downloading {} of {}{}", format_bytes(total - held), repository_.name(),
                  held > 0 ? fmt::format(", after {} from an earlier fetch", format_bytes(held)) : "");
    staging_.set_kept(true);
    try {
      Progress progress({.label = "fetching", .unit = "bytes", .total = total, .done = held});
      for (const RemoteFile& file : files) download(file, &progress);
    } catch (const DataError& error) {
      const int64_t kept = bytes_held(files);
      staging_.set_kept(kept > 0);
      if (kept == 0) throw;
      throw DataError("{}. The same command resumes from the {} in {}", error.what(), format_bytes(kept),
                      staging_.path().string());
    }
  }

  void download(const RemoteFile& file, Progress* progress) {
    const bool resumes = staging_.bytes_held(file) > 0;
    if (download_rest(file, progress)) return;
    if (resumes) {
      console::warn("{}: the resumed download is damaged, and starts again", (folder_ / file.name).string());
      if (progress != nullptr) progress->advance(-file.size);
      if (download_rest(file, progress)) return;
    }
    throw DataError(
        "{}/{}: does not have the checksum that the hub lists; try again, and check any proxy or mirror",
        repository_.name(), file.name);
  }

  /// Downloads the rest of the staged file. Where the checksum is then wrong, removes it and returns false.
  bool download_rest(const RemoteFile& file, Progress* progress) {
    File staged = staging_.open(file);
    int64_t offset = staged.size();
    Checksum checksum(file);
    checksum.add(staged, offset);
    const auto write = [&](std::string_view bytes) {
      staged.write_at(offset, bytes);
      checksum.add(bytes);
      offset += std::ssize(bytes);
      downloaded_ += std::ssize(bytes);
      if (progress != nullptr) progress->advance(std::ssize(bytes));
    };
    if (offset < file.size) repository_.download(file, offset, write);
    if (checksum.matches()) return verified_.emplace(file.name, staging_.path_of(file)).second;
    remove(staging_.path_of(file));
    return false;
  }

  Repository& repository_;
  Path folder_;
  Staging staging_;
  FetchRecord earlier_;                   // read under the staging folder's lock
  std::map<std::string, Path> verified_;  // where each file lies whose checksum is right
  int64_t downloaded_ = 0;
};

}  // namespace

Fetched fetch(const FetchOptions& options) {
  require_replaceable_fetch(options.folder);
  Environment environment = read_environment();
  environment.client.retries = options.retries;
  Repository repository(options.repository, options.revision, environment);
  return Fetcher(repository, options.folder).run(options.gguf);
}

}  // namespace dew::hub
