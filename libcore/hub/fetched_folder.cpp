#include "hub/fetched_folder.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/hf/hf_folder.h"
#include "io/file/atomic.h"
#include "io/json/json.h"

namespace dew::hub {
namespace {

bool is_recorded(const FetchRecord& record, const std::filesystem::directory_entry& entry,
                 const std::string& name) {
  if (entry.is_symlink()) return false;
  if (!entry.is_directory())
    return entry.is_regular_file() && (name == kFetchRecord || record.checksums.contains(name));
  const auto inside = record.checksums.lower_bound(name + "/");
  return inside != record.checksums.end() && inside->first.starts_with(name + "/");
}

}  // namespace

FetchRecord read_fetch_record(const Path& folder) {
  if (!is_regular_file(folder / kFetchRecord)) return {};
  try {
    const Json record = read_json_file(folder / kFetchRecord);
    return {.repository = record.at("repository"),
            .commit = record.at("commit"),
            .checksums = record.at("files").get<std::map<std::string, std::string>>()};
  } catch (const DataError&) {
    return {};
  } catch (const Json::exception&) {
    return {};
  }
}

void require_replaceable_fetch(const Path& folder) {
  const std::string name = folder;
  if (name.empty() || name == "-") throw UsageError("-o: must name a folder");
  if (!exists(folder)) return;
  if (!is_directory(folder)) throw UsageError("{}: is a file; give a folder name", name);
  if (equivalent(folder, "."))
    throw UsageError("{}: is the working folder, which cannot be replaced; name a new folder", name);
  const FetchRecord record = read_fetch_record(folder);
  if (record.commit.empty() && !is_empty(folder)) {
    throw UsageError(
        "{}: is a folder that dew did not fetch, so it is not replaced; name another or remove it", name);
  }
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const std::string file = entry.path().lexically_relative(folder);
    if (is_recorded(record, entry, file)) continue;
    throw UsageError("{}: holds '{}', which dew did not fetch, so it is not replaced; move that out first",
                     name, file);
  }
}

void write_fetched_folder(const Path& folder, const FetchRecord& record,
                          const std::map<std::string, Path>& sources) {
  AtomicFolder output(folder);
  for (const auto& [name, source] : sources) {
    const Path target = output.path() / name;
    // Linked and not moved, so that an interruption here loses no download. FAT has no links.
    std::error_code error;
    create_directories(target.parent_path(), error);
    create_hard_link(source, target, error);
    if (error) copy_file(source, target, error);
    if (error) throw DataError("{}: cannot write: {}", (folder / name).string(), error.message());
  }
  output.create(kFetchRecord)
      .write(to_document(
          {{"repository", record.repository}, {"commit", record.commit}, {"files", record.checksums}}));
  require_replaceable_fetch(folder);  // again, as time has passed
  output.commit();
}

}  // namespace dew::hub
