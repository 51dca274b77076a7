#include "io/documents/documents.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "base/progress.h"
#include "io/compress/decompression.h"
#include "io/documents/corpus_files.h"
#include "io/documents/corpus_shards.h"
#include "io/documents/document_parser.h"
#include "io/documents/json_documents.h"
#include "io/file/file.h"
#include "io/file/file_names.h"
#include "io/file/opened_input.h"
#include "io/file/text_encoding.h"

namespace dew {
namespace {

class WholeInputParser final : public DocumentParser {
 public:
  explicit WholeInputParser(std::unique_ptr<ByteStream> stream) : stream_(std::move(stream)) {}

  bool append(DocumentChunk& chunk, size_t bytes) override {
    if (stream_->append_to(chunk.text, bytes)) return true;
    chunk.ends.push_back(chunk.text.size());
    return false;
  }

 private:
  std::unique_ptr<ByteStream> stream_;
};

/// The separator with CR LF for each LF, if the text uses CR LF and it could not match otherwise.
std::string match_line_ends(const std::string& separator, std::unique_ptr<ByteStream>& text) {
  constexpr size_t kBytesSearched = 1 << 16;
  if (separator.find('\n', 1) == std::string::npos || separator.find('\r') != std::string::npos)
    return separator;
  const std::string head = peek(text, kBytesSearched);
  if (head.find("\r\n") == std::string::npos || head.find(separator) != std::string::npos) return separator;
  std::string fitted;
  for (const char byte : separator) fitted += byte == '\n' ? "\r\n" : std::string(1, byte);
  return fitted;
}

/// Whether the first line could be the header of a table that has the column `field`, and rows follow.
bool starts_with_header(std::unique_ptr<ByteStream>& text, const std::string& field) {
  constexpr size_t kBytesSearched = 1 << 12;
  const std::string head = peek(text, kBytesSearched);
  const size_t end = head.find_first_of("\r\n");
  if (head.find_first_not_of("\r\n", end) == std::string::npos) return false;
  bool has_field = false;
  for (size_t begin = 0; begin <= end;) {
    const size_t next = std::min(head.find_first_of(",;\t", begin), end);
    std::string cell = head.substr(begin, next - begin);
    if (cell.starts_with(' ')) return false;  // as in a sentence
    std::erase(cell, '"');
    has_field = has_field || cell == field;
    begin = next + 1;
  }
  return has_field;
}

}  // namespace

void RecordOptions::skip_or_refuse(const std::string& first, int64_t count) const {
  if (skipped == nullptr) throw DataError("{}: {}", name, first);
  if (skipped->count == 0) skipped->first = first;
  skipped->count += count;
}

std::string_view name_of(InputFormat format) {
  switch (format) {
    case InputFormat::text: return "text";
    case InputFormat::raw: return "raw";
    case InputFormat::jsonl: return "jsonl";
    case InputFormat::parquet: return "parquet";
    case InputFormat::json: return "json";
    case InputFormat::csv: return "csv";
    case InputFormat::tsv: return "tsv";
    default: return "by extension";
  }
}

bool has_records(InputFormat format) {
  return format != InputFormat::by_extension && format != InputFormat::text && format != InputFormat::raw;
}

InputFormat format_of(const std::string& path, InputFormat given) {
  if (given != InputFormat::by_extension) return given;
  const std::string extension = inner_extension(path);
  if (extension == ".parquet" || extension == ".parq" || extension == ".pq") return InputFormat::parquet;
  if (extension == ".json") return InputFormat::json;
  if (extension == ".csv") return InputFormat::csv;
  if (extension == ".tsv") return InputFormat::tsv;
  return extension == ".jsonl" || extension == ".ndjson" ? InputFormat::jsonl : InputFormat::text;
}

struct DocumentReader::State {
  explicit State(InputOptions given) : options(std::move(given)) {
    if (options.paths.empty()) options.paths = {"-"};
    if (std::ranges::count(options.paths, "-") > 1) throw UsageError("stdin ('-') can be read only once");
    if (!options.is_listed) options.paths = list_corpus_files(options);
    for (const std::string& path : options.paths)
      options.needs_records = options.needs_records && !has_records(format_of(path, options.format));
    if (options.shard.size > 1) take_shard();
    const int64_t total = check_inputs(options.paths, options.format);
    progress.emplace(Progress::Task{.label = options.label, .unit = "bytes", .total = total});
  }

  void take_shard() {
    check_inputs(options.paths, options.format);
    if (std::ssize(options.paths) < options.shard.size) {
      round_robin.emplace(options.shard);
    } else {
      options.needs_separator = false;  // it may be in another shard's files
      identity = identity_of_files(options.paths);
      options.paths = files_of_shard(options.paths, options.shard);
    }
  }

  bool is_finished() const { return sources.size() == options.paths.size(); }

  void open_next() {
    const std::string& path = options.paths[sources.size()];
    current = {.path = path, .format = format_of(path, options.format)};
    if (current.format == InputFormat::csv || current.format == InputFormat::tsv) {
      parser = parse_table_column(path, current.format, options, current.bytes);
      return;
    }
    OpenedInput input = open_input(path, options.format, current.bytes, options.encoding);
    name = input.name;
    parser = input.parquet ? parse_rows(*input.parquet, input.is_counted ? nullptr : &current.bytes)
                           : parse_stream(std::move(input.text));
  }

  std::unique_ptr<DocumentParser> parse_stream(std::unique_ptr<ByteStream> stream) {
    if (current.format == InputFormat::jsonl) return parse_jsonl(std::move(stream), record_options());
    if (current.format != InputFormat::json && options.format != InputFormat::by_extension)
      return parse_text(std::move(stream));
    const JsonProbe json = probe_json(stream, options.field);
    if (current.format != InputFormat::json && !json.has_field && !(json.has_records && options.skip_bad)) {
      if (!json.has_records) return parse_text(std::move(stream));
      throw DataError(
          "{}: holds JSON records, and the first has no string under '{}'; name the key of the text with "
          "--field, or read it as it is with --input-format text",
          name, options.field);
    }
    current.format = json.is_lines ? InputFormat::jsonl : InputFormat::json;
    return (json.is_lines ? parse_jsonl : parse_json_documents)(std::move(stream), record_options());
  }

  RecordOptions record_options() {
    return {.field = options.field, .name = name, .skipped = options.skip_bad ? &skipped : nullptr};
  }

  std::unique_ptr<DocumentParser> parse_rows(const File& file, int64_t* bytes_read) {
    current.format = InputFormat::parquet;
    return parse_parquet(file, record_options(), bytes_read);
  }

  std::unique_ptr<DocumentParser> parse_text(std::unique_ptr<ByteStream> stream) {
    if (options.needs_records)
      throw UsageError(
          "--field is for records and tables, but {} is plain text; drop it, or add --input-format jsonl, "
          "json or csv",
          name);
    const bool is_guessed = !options.takes_any_bytes && options.format == InputFormat::by_extension;
    if (is_guessed) stream = require_utf8(std::move(stream), name, /*offer_raw=*/true);
    if (is_guessed && options.paths.size() == 1 && options.separator.empty() &&
        starts_with_header(stream, options.field)) {
      throw DataError(
          "{}: starts as a table with the column '{}' does, and would be one document; give --input-format "
          "csv, tsv or text",
          name, options.field);
    }
    if (options.separator.empty()) return std::make_unique<WholeInputParser>(std::move(stream));
    searched_for_separator = true;
    std::string separator =
        current.format == InputFormat::raw ? options.separator : match_line_ends(options.separator, stream);
    return parse_separated(std::move(stream), std::move(separator), found_separator);
  }

  void append(DocumentChunk& chunk, size_t bytes) {
    const int64_t bytes_before = parser ? current.bytes : 0;
    const int64_t ends_before = std::ssize(chunk.ends);
    if (!parser) open_next();
    const bool has_more = parser->append(chunk, bytes);
    current.documents += std::ssize(chunk.ends) - ends_before;
    if (progress) progress->advance(current.bytes - bytes_before);
    if (has_more) return;
    close_current();
    if (is_finished()) finish();
  }

  void close_current() {
    parser.reset();
    sources.push_back(current);
    options.needs_records = false;
    if (skipped.count == 0) return;
    console::warn("{}: skipped {}, starting with {}", name, counted(skipped.count, "bad record"),
                  skipped.first);
    skipped_in_all += std::exchange(skipped, {}).count;
    ++inputs_with_skips;
  }

  void finish() {
    progress.reset();
    if (inputs_with_skips > 1) {
      console::warn("skipped {} in {} inputs", counted(skipped_in_all, "bad record"), inputs_with_skips);
    }
    if (options.separator.empty() || found_separator) return;
    const bool has_escape = options.separator.find("\\n") != std::string::npos;
    if (searched_for_separator && (options.needs_separator || has_escape)) {
      throw DataError("{}: --separator was found in no text input; {}", describe_paths(options.paths),
                      has_escape ? "it has no escapes, so in bash write $'\\n' for a line break"
                                 : "it is matched byte for byte, so correct it or drop it");
    }
    console::warn("--separator was found in no text input");
  }

  InputOptions options;
  std::string identity;
  std::optional<RoundRobinShard> round_robin;
  std::optional<Progress> progress;
  std::vector<Source> sources;
  Source current;
  std::string name;    // of `current`, for messages
  BadRecords skipped;  // in `current`
  int64_t skipped_in_all = 0;
  int64_t inputs_with_skips = 0;
  bool found_separator = false;
  bool searched_for_separator = false;
  std::unique_ptr<DocumentParser> parser;  // of `current`
};

DocumentReader::DocumentReader(InputOptions options) : state_(std::make_unique<State>(std::move(options))) {}

DocumentReader::~DocumentReader() = default;

bool DocumentReader::read(DocumentChunk& chunk, size_t bytes) {
  chunk.text.clear();
  chunk.ends.clear();
  // An end counts as a byte, so that endless empty documents still fill a chunk.
  const auto filled = [&] { return chunk.text.size() + chunk.ends.size(); };
  // A JSONL record's text is shorter than its line. Topping up to the last byte would take many small reads.
  const size_t enough = bytes - bytes / 8;
  do {
    while (filled() < enough && !state_->is_finished()) state_->append(chunk, bytes - filled());
    if (state_->round_robin) state_->round_robin->keep_own(chunk);
  } while (filled() == 0 && !state_->is_finished());
  return filled() > 0;
}

bool DocumentReader::is_one_document() {
  if (paths().size() > 1 || !state_->options.separator.empty()) return false;
  if (!state_->parser) state_->open_next();  // only its first bytes tell records from text
  return state_->current.format == InputFormat::text || state_->current.format == InputFormat::raw;
}

bool DocumentReader::deals_documents() const {
  return state_->round_robin.has_value();
}

const std::string& DocumentReader::identity() const {
  if (state_->round_robin && state_->identity.empty())
    state_->identity = state_->round_robin->finish_identity();
  return state_->identity;
}

const std::vector<std::string>& DocumentReader::paths() const {
  return state_->options.paths;
}

const std::vector<Source>& DocumentReader::sources() const {
  return state_->sources;
}

const std::string& DocumentReader::current_path() const {
  return state_->current.path;
}

}  // namespace dew
