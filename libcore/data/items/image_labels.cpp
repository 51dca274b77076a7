#include "data/items/image_labels.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/console.h"
#include "base/error.h"
#include "base/printable.h"
#include "data/items/label_order.h"
#include "io/file/opened_input.h"
#include "io/file/text_encoding.h"
#include "io/json/json.h"

namespace dew {
namespace {

bool is_existing_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

/// The label files that go with MNIST-style image files. Empty unless every input has one.
std::vector<std::string> idx_labels_beside(std::span<const ImageFiles> splits) {
  std::vector<std::string> found;
  for (const ImageFiles& split : splits) {
    for (const std::string& path : split.inputs) {
      std::string name = Path(path).filename();
      const size_t images = name.rfind("images");
      const size_t rank = name.rfind("idx3");
      if (images == std::string::npos || rank == std::string::npos) return {};
      found.push_back(
          Path(path).replace_filename(name.replace(images, 6, "labels").replace(rank, 4, "idx1")));
      if (std::filesystem::exists(found.back())) continue;
      console::note("there is no {}, so the images get no labels; --labels gives them", found.back());
      return {};
    }
  }
  return found;
}

/// The folder at `level` of a path, counted from 0; empty where there is none.
std::string folder_at(const std::string& inner_path, size_t level) {
  size_t start = 0;
  for (size_t end = 0; (end = inner_path.find('/', start)) != std::string::npos; start = end + 1) {
    if (level-- == 0) return inner_path.substr(start, end - start);
  }
  return "";
}

/// NAME.txt, NAME.caption or NAME.png.txt, whichever `exists`.
std::optional<std::string> sidecar_of(const std::string& picture,
                                      FunctionRef<bool(const std::string&)> exists) {
  if (!is_named_as_picture(picture)) return std::nullopt;
  const std::string stem = picture.substr(0, picture.rfind('.'));
  for (const std::string& path : {stem + ".txt", stem + ".caption", picture + ".txt", stem + ".TXT"}) {
    if (exists(path)) return path;
  }
  return std::nullopt;
}

std::string read_sidecar(const std::string& path, const std::string& encoding) {
  std::optional<std::string> content = read_small_text(path, encoding, kMaxCellBytes);
  if (!content)
    throw DataError("{}: is too long for a caption; --label-type class or none leaves captions out", path);
  std::string& text = *content;
  std::erase(text, '\r');
  return text.erase(text.find_last_not_of(" \t\n") + 1).erase(0, text.find_first_not_of(" \t\n"));
}

}  // namespace

ImageLabels::ImageLabels(LabelOptions options, std::span<ImageFiles> splits,
                         const std::vector<std::string>& classes)
    : options_(std::move(options)) {
  if (options_.paths.empty() && options_.seeks_labels) options_.paths = idx_labels_beside(splits);
  if (options_.paths.empty()) {
    if (options_.seeks_labels) find_class_level(splits, classes);
    if (options_.seeks_labels || options_.seeks_captions) find_metadata(splits);
    const auto has_captions = [](const auto& entry) { return entry.second.rows.has_captions(); };
    if (options_.seeks_captions && std::ranges::none_of(metadata_, has_captions)) find_sidecars(splits);
    if (metadata_.empty() && (options_.column || options_.file_column))
      throw UsageError("{}: is for --labels", options_.column ? "--label-column" : "--file-column");
    return;
  }
  given_.emplace(options_, splits);
  if (!given_->is_positional()) return;
  size_t files = 0;
  for (const ImageFiles& split : splits) files += split.files.size();
  if (files == options_.paths.size()) return;  // one label file per array
  for (ImageFiles& split : splits) {
    if (options_.order == LabelOrder::numeric) sort_by_numbers(split);
    if (!options_.order) require_unambiguous_order(split);
  }
  if (const ImageFile& first = splits.front().files.front(); !first.inner_path.empty()) {
    console::note("--labels names no files, so its rows go to the pictures in turn, starting with {}",
                  first.path);
  }
}

/// Skips a folder that contains every class, such as an archive's top folder.
void ImageLabels::find_class_level(std::span<const ImageFiles> splits,
                                   const std::vector<std::string>& classes) {
  const auto names_at = [&](size_t level) {
    std::set<std::string> names;
    for (const ImageFiles& split : splits) {
      for (const ImageFile& file : split.files) names.insert(folder_at(file.inner_path, level));
    }
    return names;
  };
  std::set<std::string> names = names_at(0);
  while (names.size() == 1 && std::ranges::count(classes, *names.begin()) == 0) {
    std::set<std::string> deeper = names_at(class_level_ + 1);
    if (deeper.contains("")) break;
    names = std::move(deeper);
    ++class_level_;
  }
  has_subfolders_ = names.size() > names.count("");
  are_classes_clear_ = !names.contains("") && (names.size() > 1 || !classes.empty());
}

/// Searches from each picture's folder up to the input's parent, since the input may be train/ or images/.
void ImageLabels::find_metadata(std::span<const ImageFiles> splits) {
  std::map<Path, bool> folders;  // true if inside an input
  for (const ImageFiles& split : splits) {
    std::string_view last;
    for (const ImageFile& file : split.files) {
      const std::string_view parent = std::string_view(file.path).substr(0, file.path.rfind('/') + 1);
      if ((!last.empty() && parent == last) || !is_named_as_picture(file.path)) continue;
      last = parent;
      const int64_t inside = file.inner_path.empty() ? 0 : 1 + std::ranges::count(file.inner_path, '/');
      Path folder = absolute_path(file.path);
      for (int64_t level = 0; level <= std::max<int64_t>(inside, 1); ++level) {
        folder = folder.parent_path();
        folders[folder] |= level < inside;
      }
    }
  }
  for (const auto& [folder, is_inside] : folders) {
    try {
      add_metadata(folder, !is_inside, splits);
    } catch (const DataError& error) {
      if (is_inside) throw DataError("{}; --label-type none reads the pictures alone", error.what());
      console::warn("not using a table outside the inputs: {}", error.what());
    }
  }
}

void ImageLabels::add_metadata(const Path& folder, bool is_outside, std::span<const ImageFiles> splits) {
  LabelOptions options = options_;
  options.is_discovered = true;
  options.has_other_labels = are_classes_clear_;
  for (const char* name : {"metadata.jsonl", "metadata.csv", "metadata.parquet"}) {
    if (is_existing_file(folder / name))
      options.paths.push_back((folder / name).lexically_proximate(std::filesystem::current_path()));
  }
  if (options.paths.empty()) return;
  Metadata metadata{LabelFiles(options, splits), is_outside};
  const auto has_named_file = [&](const ImageFiles& split) {
    return std::ranges::any_of(split.files,
                               [&](const ImageFile& file) { return metadata.rows.names(file.path); });
  };
  if (metadata.rows.is_empty() || (is_outside && std::ranges::none_of(splits, has_named_file))) return;
  console::note("reading {} from {}", metadata.rows.has_captions() ? "captions" : "labels",
                options.paths.front());
  for (const ImageFiles& split : splits) {
    for (const std::string& other : split.others) {
      if (Path(other).stem() == "metadata" && Path(absolute_path(other)).parent_path() == folder)
        used_files_.insert(other);
    }
  }
  metadata_.emplace(folder, std::move(metadata));
}

void ImageLabels::find_sidecars(std::span<const ImageFiles> splits) {
  std::vector<std::string> found;
  for (const ImageFiles& split : splits) {
    const std::set<std::string> others(split.others.begin(), split.others.end());
    for (const ImageFile& file : split.files) {
      if (!file.inner_path.empty() && others.empty()) continue;
      const auto exists = [&](const std::string& path) {
        return file.inner_path.empty() ? is_existing_file(path) : others.contains(path);
      };
      if (const std::optional<std::string> path = sidecar_of(file.path, exists)) found.push_back(*path);
    }
  }
  // Detection datasets keep bounding boxes in files of the same names, so numbers alone are no caption.
  has_sidecars_ = std::ranges::any_of(found, [&](const std::string& path) {
    return read_sidecar(path, options_.table.encoding).find_first_not_of("0123456789.,+-eE \t\n") !=
           std::string::npos;
  });
  if (!has_sidecars_) return;
  console::note("reading captions from {} and its like", found.front());
  used_files_.insert(found.begin(), found.end());
}

/// From the nearest table that has a row for it.
std::vector<Annotation> ImageLabels::metadata_of(const ImageOrigin& origin) {
  for (Path folder = absolute_path(origin.path); folder.has_relative_path();) {
    folder = folder.parent_path();
    const auto entry = metadata_.find(folder);
    if (entry == metadata_.end() || (entry->second.is_outside && !entry->second.rows.names(origin.path)))
      continue;
    if (std::vector<Annotation> found = entry->second.rows.find(origin); !found.empty()) return found;
  }
  return {};
}

std::vector<Annotation> ImageLabels::find(const ImageOrigin& origin) {
  if (given_) return given_->find(origin);
  std::vector<Annotation> found = metadata_.empty() ? std::vector<Annotation>(1) : metadata_of(origin);
  if (has_sidecars_) {
    const std::optional<std::string> path =
        sidecar_of(origin.path, [&](const std::string& name) { return used_files_.contains(name); });
    const std::string caption = path ? read_sidecar(*path, options_.table.encoding) : "";
    if (caption.empty()) return {};
    for (Annotation& annotation : found) annotation.text = caption;
  }
  for (Annotation& annotation : found) {
    if (annotation.has_label() || !(annotation.text ? are_classes_clear_ : has_subfolders_)) continue;
    const std::string folder = folder_at(origin.inner_path, class_level_);
    if (folder.empty()) return {};
    if (options_.type != LabelType::number) {
      annotation.name = replace_invalid_utf8(folder);
    } else if (annotation.number = parse_label_number(folder); !annotation.number) {
      throw DataError("{}: its folder {} is no number, as the labels must be", origin.name(), shown(folder));
    }
  }
  return found;
}

void ImageLabels::finish(const std::vector<std::vector<int64_t>>& counts) const {
  if (given_) given_->check_used(counts);
  for (const auto& [folder, metadata] : metadata_) {
    if (!metadata.is_outside) metadata.rows.check_used(counts);
  }
}

}  // namespace dew
