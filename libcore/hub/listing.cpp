#include "hub/listing.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/printable.h"
#include "io/json/json.h"

namespace dew::hub {
namespace {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;
/// Far above any real file, and small enough that sums of sizes cannot overflow.
constexpr uint64_t kMaxListedBytes = uint64_t{1} << 44;
constexpr size_t kMaxListedFiles = 200'000;

bool is_hex_id(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool stays_in_folder(const std::string& name) {
  const std::string enclosed = "/" + name + "/";
  return enclosed.find("//") == std::string::npos && enclosed.find("/./") == std::string::npos &&
         enclosed.find("/../") == std::string::npos;
}

RemoteFile parse_file(const Json& entry, const std::string& source) {
  RemoteFile file{.name = string_at(entry, "path")};
  if (!stays_in_folder(file.name))
    throw DataError("{}: names the file {}, which is not in the repository", source, shown(file.name));
  const Json lfs = entry.value("lfs", Json());
  file.is_lfs = lfs.is_object();
  const Json& content = file.is_lfs ? lfs : entry;

  const Json size = content.value("size", Json());
  if (!size.is_number_unsigned() || size.get<uint64_t>() > kMaxListedBytes)
    throw DataError("{}: gives no valid size for {}", source, shown(file.name));
  file.size = size.get<int64_t>();

  const std::string id = string_at(content, "oid");
  if (!id.empty() && id.find_first_not_of('*') == std::string::npos) return file;
  if (!is_hex_id(id, file.is_lfs ? kSha256Digits : kSha1Digits))
    throw DataError("{}: gives no valid checksum for {}", source, shown(file.name));
  file.checksum = id;
  return file;
}

}  // namespace

std::string parse_commit(std::string_view json, const std::string& source) {
  std::string commit = string_at(parse_json(json, source), "sha");
  if (!is_hex_id(commit, kSha1Digits)) throw DataError("{}: names no commit", source);
  return commit;
}

void parse_tree_page(std::string_view json, const std::string& source, Listing& listing) {
  const Json page = parse_json(json, source);
  if (!page.is_array()) throw DataError("{}: is not a list of files", source);
  for (const Json& entry : page) {
    if (string_at(entry, "type") != "file") continue;
    const RemoteFile file = parse_file(entry, source);
    if (printable(file.name) != file.name || file.name.find_first_of("\t\n") != std::string::npos) continue;
    if (!listing.emplace(file.name, file).second)
      throw DataError("{}: names the file {} twice", source, shown(file.name));
    if (listing.size() > kMaxListedFiles)
      throw DataError("{}: has more than the limit of {} files", source, kMaxListedFiles);
  }
}

}  // namespace dew::hub
