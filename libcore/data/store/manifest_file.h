#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/text/manifest.h"
#include "io/json/json.h"

// What the manifests of every kind of dataset have in common.
namespace dew {

constexpr int64_t kMaxStoredElements = int64_t{1} << 56;  // so that no count of bytes overflows

/// The first keys of a manifest.
Json start_manifest(std::string_view kind, const std::string& fingerprint);
Json manifest_entry(const StoredArray& array);
Json manifest_entry(const Manifest::Splitting& splitting);
Json manifest_entry(const Manifest::TokenizerEntry& tokenizer);
/// Adds the sources and the checksum, and returns the file's text.
std::string finish_manifest(Json& root, const std::vector<Manifest::SourceEntry>& sources, int indent = 2);

/// Refuses a folder that is no dataset, a newer version, and a manifest that does not match its checksum.
Json open_manifest(const Path& folder);

/// Reads the parts of a manifest that passed its checksum, but which another program may have written.
class ManifestFields {
 public:
  explicit ManifestFields(std::string file) : file_(std::move(file)) {}

  const std::string& file() const { return file_; }
  void require(bool holds, std::string_view key) const;
  int64_t number(const Json& object, const char* key, int64_t least = 0,
                 int64_t most = kMaxStoredElements) const;
  /// Its elements must have the form `element`, with numbers of one of the sizes in `number_bytes`.
  StoredArray array(const Json& entry, std::initializer_list<int64_t> number_bytes,
                    NpyItem element = {}) const;
  Manifest::TokenizerEntry tokenizer(const Json& entry) const;
  static Manifest::Splitting splitting(const Json& root);
  std::vector<Manifest::SourceEntry> sources(const Json& root) const;

  /// For a key that is absent or of the wrong type.
  [[noreturn]] void throw_malformed(const std::exception& json_error) const;

 private:
  std::string file_name(const Json& object) const;

  std::string file_;
};

}  // namespace dew
