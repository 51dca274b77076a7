#include "tracking/shareable.h"

#include <algorithm>
#include <optional>
#include <string>

#include "checkpoint/stored_paths.h"

namespace dew {
namespace {

/// In a message, a path starts a word and ends at a colon, semicolon, comma or quote.
void shorten_paths_in(std::string& message) {
  for (size_t start = 0; (start = message.find('/', start)) != std::string::npos; ++start) {
    if (start > 0 && message[start - 1] != ' ' && message[start - 1] != '"') continue;
    const size_t end = std::min(message.find_first_of(":;,\"", start), message.size());
    message.erase(start, message.rfind('/', end - 1) + 1 - start);
  }
}

/// The deepest folder above all the runs that were named by an absolute path.
Path common_folder(std::span<const RunRecord> runs) {
  std::optional<Path> common;
  for (const RunRecord& run : runs) {
    const Path folder = Path(run.name).parent_path();
    if (folder.is_relative()) continue;
    if (!common) common = folder;
    while (std::ranges::mismatch(*common, folder).in1 != common->end()) common = common->parent_path();
  }
  return common.value_or("/");
}

}  // namespace

void remove_absolute_paths(std::span<RunRecord> runs) {
  const Path common = common_folder(runs);
  for (RunRecord& run : runs) {
    if (Path(run.name).is_absolute()) run.name = Path(run.name).lexically_relative(common);
    for (Setting& setting : run.settings) {
      if (is_path_setting(setting.key)) setting.text = last_name_if_absolute(setting.text);
    }
    shorten_paths_in(run.reason);
    for (std::string& warning : run.warnings) shorten_paths_in(warning);
  }
}

}  // namespace dew
