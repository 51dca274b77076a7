#include "hub/gguf_choice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "base/ascii.h"
#include "base/error.h"
#include "base/printable.h"
#include "base/units.h"

namespace dew::hub {
namespace {

constexpr std::string_view kGgufExtension = ".gguf";
constexpr std::string_view kPartPattern = "-00000-of-00000";

struct GgufModel {
  std::string stem;  // without the part's number and the extension
  size_t part_count = 1;
  std::vector<RemoteFile> parts;
};

/// llama.cpp calls the parts STEM-00001-of-00003.gguf and so on.
GgufModel model_of(const std::string& name) {
  const std::string stem = name.substr(0, name.size() - kGgufExtension.size());
  const size_t start = stem.size() - std::min(stem.size(), kPartPattern.size());
  const auto fits = [](char given, char expected) {
    return expected == '0' ? given >= '0' && given <= '9' : given == expected;
  };
  if (!std::ranges::equal(stem.substr(start), kPartPattern, fits)) return {.stem = stem};
  return {.stem = stem.substr(0, start), .part_count = std::stoul(stem.substr(stem.rfind('-') + 1))};
}

/// A vision projector and an importance matrix are GGUF files too, but not models.
bool is_gguf_model(const std::string& name) {
  const std::string file = ascii_lower_case(std::filesystem::path(name).filename().string());
  return name.ends_with(kGgufExtension) && file.find("mmproj") == std::string::npos &&
         !file.starts_with("imatrix") && !file.ends_with(".imatrix.gguf");
}

std::vector<GgufModel> gguf_models(const Listing& listing) {
  std::vector<GgufModel> models;
  std::map<std::pair<std::string, size_t>, size_t> places;
  for (const auto& [name, file] : listing) {
    if (!name.ends_with(kGgufExtension)) continue;
    const GgufModel model = model_of(name);
    const auto [place, is_new] = places.try_emplace({model.stem, model.part_count}, models.size());
    if (is_new) models.push_back(model);
    models[place->second].parts.push_back(file);
  }
  return models;
}

/// So that "f16" does not choose bf16.
bool ends_with_word(const std::string& stem, const std::string& word) {
  const std::string name = "/" + ascii_lower_case(stem);
  return std::ranges::any_of(std::string_view("/-._"), [&](char separator) {
    return name.ends_with(separator + ascii_lower_case(word));
  });
}

std::string described(const std::vector<GgufModel>& models) {
  std::vector<std::string> entries;
  for (const GgufModel& model : models) {
    int64_t bytes = 0;
    for (const RemoteFile& part : model.parts) bytes += part.size;
    entries.push_back(fmt::format("{} ({})", model.parts.front().name, format_bytes(bytes)));
  }
  return fmt::format("{}", fmt::join(entries, ", "));
}

std::vector<RemoteFile> all_parts(const std::string& repository, const GgufModel& model) {
  if (model.parts.size() == model.part_count) return model.parts;
  throw DataError("{}/{}: is one of {} parts, of which the repository has {}; choose another with --file",
                  repository, model.parts.front().name, model.part_count, model.parts.size());
}

}  // namespace

std::vector<RemoteFile> choose_gguf(const std::string& repository, const Listing& listing,
                                    const std::optional<std::string>& wanted) {
  std::vector<GgufModel> models = gguf_models(listing);
  for (const GgufModel& model : models) {
    if (std::ranges::any_of(model.parts, [&](const RemoteFile& part) { return part.name == wanted; }))
      return all_parts(repository, model);
  }
  std::erase_if(models, [](const GgufModel& model) { return !is_gguf_model(model.parts.front().name); });
  if (models.empty() && !wanted) return {};
  if (models.empty()) throw UsageError("--file: chooses a GGUF model, and {} has none", repository);

  std::vector<GgufModel> matches = models;
  if (wanted)
    std::erase_if(matches, [&](const GgufModel& model) { return !ends_with_word(model.stem, *wanted); });
  if (matches.size() == 1) return all_parts(repository, matches.front());
  if (matches.empty())
    throw UsageError("--file: {} has no {}; it has {}", repository, shown(*wanted), described(models));
  throw UsageError("{}: has {} GGUF models{}; choose one with --file: {}", repository, matches.size(),
                   wanted ? " that match " + shown(*wanted) : "", described(matches));
}

}  // namespace dew::hub
