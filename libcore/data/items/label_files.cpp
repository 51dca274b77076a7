#include "data/items/label_files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "base/printable.h"
#include "io/file/opened_input.h"
#include "io/file/text_encoding.h"
#include "io/json/json.h"

namespace dew {
namespace {

using ColumnName = std::optional<std::string>;

ColumnName first_column_of(const TableReader& reader, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const std::optional<size_t> place = reader.find(name)) return reader.header()[*place];
  }
  return std::nullopt;
}

struct LabelColumns {
  ColumnName file;
  ColumnName label;
  ColumnName caption;
};

/// The first column that starts with a picture's file name, or else whose cells are distinct and mostly stems
/// of the pictures' names. Makes one pass over `reader`.
ColumnName column_of_pictures(TableReader& reader, const LabelColumns& taken,
                              std::span<const ImageFiles> splits) {
  const std::vector<std::string>& header = reader.header();
  reader.start(header, "reading labels");
  const std::span<const RowBatch> batches = reader.read();
  if (batches.empty()) return std::nullopt;
  const std::vector<std::vector<TableCell>>& cells = batches.front().columns;
  for (size_t column = 0; column < header.size(); ++column) {
    if (is_named_as_picture(std::string(cells[column].front().text))) return header[column];
  }
  std::set<std::string> stems;
  for (const ImageFiles& split : splits) {
    for (const ImageFile& file : split.files) {
      if (is_named_as_picture(file.path)) stems.insert(Path(file.path).stem());
    }
  }
  for (size_t column = 0; header.size() > 1 && column < header.size(); ++column) {
    if (header[column] == taken.label || header[column] == taken.caption) continue;
    std::set<std::string_view> seen;
    size_t known = 0;
    for (const TableCell& cell : cells[column]) {
      seen.insert(cell.text);
      known += stems.count(std::string(cell.text));
    }
    if (seen.size() == cells[column].size() && 2 * known > std::min(seen.size(), stems.size()))
      return header[column];
  }
  return std::nullopt;
}

/// A column of shuffled row numbers suggests that the rows are not in the images' order.
void refuse_shuffled_indices(TableReader& reader, const LabelColumns& taken, const std::string& path) {
  std::vector<std::string> others = reader.header();
  std::erase_if(others,
                [&](const std::string& name) { return name == taken.label || name == taken.caption; });
  if (others.empty()) return;
  std::vector<std::vector<int64_t>> numbers(others.size());  // -1 for any other cell
  reader.start(others, "reading labels");
  for (auto batches = reader.read(); !batches.empty(); batches = reader.read()) {
    for (const RowBatch& batch : batches) {
      for (size_t column = 0; column < others.size(); ++column) {
        for (const TableCell& cell : batch.columns[column])
          numbers[column].push_back(ColumnReading{.type = ColumnType::integer}.integer(cell).value_or(-1));
      }
    }
  }
  for (size_t column = 0; column < others.size(); ++column) {
    std::vector<int64_t>& values = numbers[column];
    if (std::ranges::is_sorted(values)) continue;
    std::ranges::sort(values);
    const bool counts_up = (values.front() == 0 || values.front() == 1) &&
                           values.back() - values.front() + 1 == std::ssize(values) &&
                           std::ranges::adjacent_find(values) == values.end();
    if (!counts_up) continue;
    throw DataError(
        "{0}: its column {1} numbers the rows in another order than they come; give --file-column {1} if "
        "those "
        "are the images' indices, or --label-order listed to pair the rows with the images in turn",
        path, shown(others[column]));
  }
}

LabelColumns columns_of(TableReader& reader, const LabelOptions& options,
                        std::span<const ImageFiles> splits) {
  LabelColumns columns{
      options.file_column
          ? first_column_of(reader, {options.file_column->c_str()}).value_or(*options.file_column)
          : first_column_of(reader, {"file", "file_name", "filename", "path", "file_path", "image",
                                     "image_path", "image_name", "image_id", "id"}),
      options.column ? options.column
                     : first_column_of(reader, {"label", "labels", "class", "category", "target"}),
      first_column_of(reader, {"caption", "captions", "text", "prompt"})};
  if (!columns.file) columns.file = column_of_pictures(reader, columns, splits);
  std::vector<std::string> others = reader.header();
  std::erase(others, columns.file);
  if (!columns.label && !columns.caption)
    columns.caption = first_column_of(reader, {"description", "sentence"});
  if (!columns.label && !columns.caption && others.size() == 1 && !options.has_other_labels)
    columns.label = others.front();
  if (options.type == LabelType::caption)
    return {columns.file, {}, options.column || !columns.caption ? columns.label : columns.caption};
  if (columns.label && columns.caption && same_column_name(*columns.label, *columns.caption))
    columns.caption.reset();
  if (options.is_discovered && !options.seeks_labels) columns.label.reset();
  if (options.is_discovered && !options.seeks_captions) columns.caption.reset();
  return columns;
}

}  // namespace

std::optional<std::string> read_small_text(const std::string& path, const std::string& encoding,
                                           size_t max_bytes) {
  int64_t bytes = 0;
  std::string text;
  auto decoded = decode_text(open_binary(path, bytes), path, /*offer_raw=*/false, encoding);
  if (require_utf8(std::move(decoded), path, /*offer_raw=*/false)->append_to(text, max_bytes))
    return std::nullopt;
  return text;
}

std::string absolute_path(const Path& path) {
  return std::filesystem::absolute(path).lexically_normal();
}

LabelFiles::LabelFiles(const LabelOptions& options, std::span<const ImageFiles> splits)
    : name_(options.is_discovered ? options.paths.front() : "--labels") {
  for (const std::string& path : options.paths) {
    const int64_t before = std::ssize(positional_);
    int64_t bytes = 0;
    // A pipe can be opened only once, so it is assumed to be a table.
    std::unique_ptr<ByteStream> stream =
        std::filesystem::is_regular_file(path) ? open_binary(path, bytes) : nullptr;
    if (stream && NumberArray::opens(peek(stream, NumberArray::kSignatureBytes))) {
      NumberArray array(std::move(stream), path);
      add_array(array, path, options.type);
    } else {
      add_table(path, options, splits);
    }
    positional_counts_.push_back(std::ssize(positional_) - before);
  }
  if (is_empty() && !options.is_discovered)
    throw DataError(
        "{}: no row has a label or a caption; fill them in, or name another column with --label-column",
        options.paths.front());
  if (is_positional() && !entries_.empty())
    throw UsageError("--labels: some of the files name images and some do not; give one kind");
  if (!positional_.empty() && !options.keeps_order) {
    throw UsageError(
        "{}: names no images, and the splits change their order; give a column of file names, or name each "
        "split's inputs once with INPUT, --val and --test",
        options.paths.front());
  }
}

void LabelFiles::add_array(NumberArray& array, const std::string& path, LabelType type) {
  const std::vector<int64_t>& shape = array.shape();
  if (shape.empty() || shape.size() > 2 || (shape.size() == 2 && shape[1] != 1))
    throw DataError("{}: has the shape [{}], but labels are [N], one for each image", path,
                    fmt::join(shape, ", "));
  if (type == LabelType::caption) throw UsageError("--label-type: {} holds numbers, and no captions", path);
  for (int64_t index = 0; index < shape[0]; ++index) {
    double value = 0;
    array.read({&value, 1});
    if (!std::isfinite(value)) throw DataError("{}: label {} is NaN or infinite; mend it", path, index);
    Annotation annotation;
    annotation.set_number(value, type);
    positional_.emplace_back(std::move(annotation));
  }
  array.finish();
}

void LabelFiles::add_table(const std::string& path, const LabelOptions& options,
                           std::span<const ImageFiles> splits) {
  TableOptions table = options.table;
  table.paths = {path};
  TableReader reader(std::move(table));
  const LabelColumns columns = columns_of(reader, options, splits);
  const bool has_values = columns.label || columns.caption;
  if (options.is_discovered && (!columns.file || !has_values) &&
      (options.has_other_labels || !options.seeks_labels))
    return;
  if (!has_values) {
    throw DataError(
        "{}: has the columns {:.300}; it needs a header with file and label or caption, or else name one "
        "with --label-column (lists are not read, so give each caption its own row)",
        path, to_line(reader.header()));
  }
  if (options.is_discovered && !columns.file)
    throw DataError("{}: has no column file_name; name the column of files with --file-column", path);
  if (!columns.file && !options.order) refuse_shuffled_indices(reader, columns, path);
  has_captions_ = has_captions_ || columns.caption;
  std::optional<LabelColumn> labels;
  if (columns.label) labels.emplace(reader, *columns.label, options.type);
  std::vector<std::string> wanted;
  for (const ColumnName& name : {columns.file, columns.label, columns.caption}) {
    if (name) wanted.push_back(*name);
  }
  reader.start(wanted, "reading labels");
  for (auto batches = reader.read(); !batches.empty(); batches = reader.read()) {
    for (const RowBatch& batch : batches) {
      for (size_t row = 0; row < batch.rows(); ++row) {
        Annotation annotation;
        const bool is_whole =
            (!labels || labels->read(batch.columns[columns.file ? 1 : 0][row], annotation)) &&
            (!columns.caption || read_text(batch.columns.back()[row], annotation));
        if (!columns.file) {
          positional_.push_back(is_whole ? std::optional(annotation) : std::nullopt);
        } else if (is_whole) {
          add_named(Path(batch.source->path).parent_path(), std::string(batch.columns[0][row].text),
                    annotation, batch.place(row));
        }
      }
    }
  }
}

void LabelFiles::add_named(const Path& folder, std::string key, const Annotation& annotation,
                           const std::string& place) {
  std::ranges::replace(key, '\\', '/');
  key = Path(key).lexically_normal();
  if (key.empty()) throw DataError("{}: names no file", place);
  const auto [known, is_new] = by_path_.try_emplace(absolute_path(folder / key), entries_.size());
  if (is_new) {
    by_key_.emplace(key, entries_.size());
    entries_.push_back({.annotations = {annotation}, .key = key});
  }
  Entry& entry = entries_[known->second];
  if (const Annotation& first = entry.annotations.front();
      first.name != annotation.name || first.number != annotation.number || first.names != annotation.names) {
    throw DataError("{}: gives {} a second label, and an image has one", place, shown(key));
  }
  if (std::ranges::count(entry.annotations, annotation) == 0) entry.annotations.push_back(annotation);
}

std::vector<Annotation> LabelFiles::find(const ImageOrigin& origin) {
  if (is_positional()) {
    if (origin.place >= std::ssize(positional_))
      throw DataError("{}: has no label, as the {} of --labels are used up", origin.name(),
                      counted(std::ssize(positional_), "row"));
    const std::optional<Annotation>& annotation = positional_[origin.place];
    return annotation ? std::vector{*annotation} : std::vector<Annotation>();
  }
  const Path path = origin.path;
  const auto exact = origin.index ? by_path_.end() : by_path_.find(absolute_path(path));
  Entry* entry = exact == by_path_.end() ? nullptr : &entries_[exact->second];
  // Kaggle's tables number an array's rows from 1.
  const bool counts_from_one = origin.index && !by_key_.contains("0") && by_key_.contains("1") &&
                               by_key_.contains(std::to_string(entries_.size()));
  const std::vector<std::string> keys =
      origin.index ? std::vector{std::to_string(*origin.index + (counts_from_one ? 1 : 0))}
                   : std::vector<std::string>{path.lexically_normal(), absolute_path(path), origin.inner_path,
                                              path.filename(), path.stem()};
  for (auto key = keys.begin(); entry == nullptr && key != keys.end(); ++key) {
    if (by_key_.count(*key) > 1)
      throw DataError("{}: several files of --labels name {}; give paths from each file's folder",
                      origin.name(), shown(*key));
    if (by_key_.contains(*key)) entry = &entries_[by_key_.find(*key)->second];
  }
  if (entry == nullptr) return {};
  if (!entry->used_by.empty() && entry->used_by != origin.path)
    throw DataError("{}: {} may mean {} or {}; give paths from the file's folder", name_, shown(entry->key),
                    entry->used_by, origin.path);
  entry->used_by = origin.path;
  return entry->annotations;
}

void LabelFiles::check_positional(const std::vector<std::vector<int64_t>>& counts) const {
  std::vector<int64_t> by_input;
  std::vector<int64_t> by_split;
  for (const std::vector<int64_t>& split : counts) {
    by_input.insert(by_input.end(), split.begin(), split.end());
    by_split.push_back(std::reduce(split.begin(), split.end()));
  }
  if (const int64_t images = std::reduce(by_split.begin(), by_split.end()); std::ssize(positional_) != images)
    throw DataError("--labels: has {} for {}; they must pair off, train's first",
                    counted(std::ssize(positional_), "row"), counted(images, "image"));
  for (const std::vector<int64_t>& sizes : {by_input, by_split}) {
    if (sizes == positional_counts_ || !std::ranges::is_permutation(sizes, positional_counts_)) continue;
    throw DataError(
        "--labels: its files have {} rows, for {} images; give them in the same order, train's first",
        fmt::join(positional_counts_, ", "), fmt::join(sizes, ", "));
  }
}

void LabelFiles::check_used(const std::vector<std::vector<int64_t>>& counts) const {
  if (is_positional()) return check_positional(counts);
  const auto is_unused = [](const Entry& entry) { return entry.used_by.empty(); };
  if (const int64_t unused = std::ranges::count_if(entries_, is_unused); unused > 0) {
    console::warn("{} names {} that the inputs lack, starting with {}", name_, counted(unused, "image"),
                  shown(std::ranges::find_if(entries_, is_unused)->key));
  }
}

}  // namespace dew
