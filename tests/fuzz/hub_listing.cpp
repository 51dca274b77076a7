#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "fuzz/targets.h"
#include "http/headers.h"
#include "hub/selection.h"

namespace dew::test {

/// The input is a revision, a Link header, a page of the tree and the content of every JSON file, with a form
/// feed between each two.
void fuzz_hub_listing(const Scratch& /*scratch*/, std::string_view input) {
  const auto take = [&] {
    const std::string_view part = input.substr(0, input.find('\f'));
    input.remove_prefix(std::min(input.size(), part.size() + 1));
    return part;
  };
  const auto is_hex = [](const std::string& id) {
    return id.find_first_not_of("0123456789abcdef") == std::string::npos;
  };
  expect(is_hex(hub::parse_commit(take(), "revision")), "a commit is safe in a URL");
  http::next_link(take());
  hub::Listing listing;
  hub::parse_tree_page(take(), "tree", listing);
  for (const auto& [name, file] : listing) {
    const Path path = Path("/out") / name;
    expect(path.string() == "/out/" + name && path.lexically_normal().string() == path.string() &&
               path.has_filename(),
           "a name stays in its folder");
    expect(printable(name) == name, "a name is printable");
    expect(file.size >= 0 && is_hex(file.checksum), "a file can be staged");
  }
  const auto read = [&](const hub::RemoteFile& file) { return parse_json(input, file.name); };
  expect(!hub::select_files("acme/tiny", listing, std::nullopt, read).files.empty(), "a selection has files");
}

}  // namespace dew::test
