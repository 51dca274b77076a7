#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "data/items/item_sources.h"
#include "data/items/item_windowing.h"
#include "data/items/questions.h"
#include "io/documents/record_reader.h"

namespace dew {
namespace {

/// Turns the rows or records of each split's inputs into items of text.
class TextItems {
 public:
  TextItems(const ItemDatasetOptions& options, bool skip_bad)
      : options_(options), writer_(options), unlabelled_(skip_bad) {}

  /// `start` begins a pass over the reader. `annotate` returns what a row lacks, or null.
  void read_rows(const TableOptions& input, FunctionRef<void(TableReader&)> start,
                 FunctionRef<const char*(const RowBatch&, size_t, Annotation&)> annotate) {
    for (const auto& [split, paths] : paths_by_split(input.paths, options_)) {
      TableOptions own = input;
      own.paths = paths.paths;
      TableReader reader(own);
      start(reader);
      for (auto batches = reader.read(); !batches.empty(); batches = reader.read()) {
        for (const RowBatch& batch : batches) {
          for (size_t row = 0; row < batch.rows(); ++row) {
            Annotation annotation;
            const char* lack = annotate(batch, row, annotation);
            lack == nullptr ? writer_.add(split, {}, annotation, batch.place(row))
                            : unlabelled_.add(batch.place(row), lack);
          }
        }
      }
      for (const TableSource& source : reader.sources())
        manifest_.sources.push_back({source_name(source.path), std::string(name_of(source.format)),
                                     chosen_split(split, options_), source.bytes, source.rows});
    }
  }

  /// `annotate` throws for a record that cannot be used.
  void read_records(const InputOptions& input, FunctionRef<std::vector<Annotation>(const Record&)> annotate) {
    constexpr size_t kBytesAtOnce = 1 << 20;
    for (const auto& [split, own] : inputs_by_split(input, options_.val_paths, options_.test_paths)) {
      RecordReader reader(own, own.table);
      while (reader.open_next()) {
        int64_t count = 0;
        for (std::vector<Record> records; reader.read(records, kBytesAtOnce); count += std::ssize(records)) {
          for (const Record& record : records) {
            for (const Annotation& annotation : unless_bad(record, annotate))
              writer_.add(split, {}, annotation, record.place);
          }
        }
        const RecordReader::Input& source = reader.input();
        manifest_.sources.push_back(
            {source_name(source.path), source.format, chosen_split(split, options_), source.bytes, count});
      }
    }
  }

  ItemManifest finish() {
    manifest_.skipped = unlabelled_.report();
    return writer_.finish(manifest_);
  }

 private:
  std::vector<Annotation> unless_bad(const Record& record,
                                     FunctionRef<std::vector<Annotation>(const Record&)> annotate) {
    try {
      return annotate(record);
    } catch (const DataError& error) {
      unlabelled_.add(error);
      return {};
    }
  }

  const ItemDatasetOptions& options_;
  ItemWriter writer_;
  ItemManifest manifest_;
  Unlabelled unlabelled_;
};

InputOptions as_records(const TableOptions& table) {
  InputOptions input{.paths = table.paths};
  input.encoding = table.encoding;
  input.output = table.output;
  input.table = table;
  return input;
}

bool is_separated_text(const TableOptions& input) {
  const std::optional<TableFormat> format =
      input.format || input.paths.empty() ? input.format : table_format_of(input.paths.front());
  return format == TableFormat::csv || format == TableFormat::tsv;
}

/// Whether the first record has a list of labels, which no table's cell can hold. A pipe is not asked.
bool has_label_lists(const LabelledTextOptions& texts) {
  const std::vector<std::string>& paths = texts.input.paths;
  const auto may_nest = [](const std::string& path) {
    const std::optional<TableFormat> format = table_format_of(path);
    return std::filesystem::is_regular_file(path) &&
           (format == TableFormat::jsonl || format == TableFormat::parquet);
  };
  if (paths.empty() || !may_nest(paths.front())) return false;
  try {
    const std::optional<Record> first = RecordReader(as_records(texts.input), texts.input).next();
    return first && first->object().value(texts.label_column, Json()).is_array();
  } catch (const DataError&) {
    return false;  // reading the table reports it
  }
}

std::vector<Annotation> with_several_labels(const Record& record, const LabelledTextOptions& texts,
                                            LabelSplitter& splitter) {
  const Json object = record.object();
  const Json text = object.value(texts.text_column, Json());
  if (!text.is_string() ||
      text.get_ref<const std::string&>().find_first_not_of(" \t\r\n") == std::string::npos)
    throw DataError("{}: has no text under {}", record.place, shown(texts.text_column));
  if (!object.contains(texts.label_column))
    throw DataError("{}: has no labels under {}", record.place, shown(texts.label_column));
  const Json labels = object.value(texts.label_column, Json());
  std::vector<std::string> names;
  if (labels.is_string()) {
    names = splitter.split(labels.get_ref<const std::string&>());
  } else {
    for (const Json& label : labels) {
      if (labels.is_object() || label.is_structured() || label.is_null() || label == "")
        throw DataError("{}: needs a list of names under {}", record.place, shown(texts.label_column));
      names.push_back(label.is_string() ? label.get<std::string>() : to_line(label));
    }
  }
  return {{.text = text.get<std::string>(), .names = std::move(names)}};
}

/// The column that was named, or else the first of the usual names that the table has.
std::optional<std::string> pair_column(const TableReader& reader, const std::optional<std::string>& named,
                                       std::initializer_list<const char*> usual) {
  if (named) return named;
  const auto* found =
      std::ranges::find_if(usual, [&](const char* name) { return reader.find(name).has_value(); });
  return found == usual.end() ? std::nullopt : std::optional<std::string>(*found);
}

}  // namespace

ItemManifest write_labelled_text_dataset(const LabelledTextOptions& texts,
                                         const ItemDatasetOptions& options) {
  TextItems items(options, texts.skip_bad);
  LabelType type = options.label_type;
  const bool may_be_several = type == LabelType::inferred || (type == LabelType::classes && !options.like);
  if (type == LabelType::several ? !is_separated_text(texts.input)
                                 : may_be_several && has_label_lists(texts)) {
    LabelSplitter splitter;
    items.read_records(as_records(texts.input),
                       [&](const Record& record) { return with_several_labels(record, texts, splitter); });
    return items.finish();
  }
  TableOptions input = texts.input;
  input.expected_columns = {texts.text_column, texts.label_column};
  std::optional<LabelColumn> labels;
  const auto start = [&](TableReader& reader) {
    labels.emplace(reader, texts.label_column, type);
    if (labels->has_words() && type == LabelType::inferred) type = LabelType::classes;
    reader.start(input.expected_columns, "reading", "name them with --field and --label-column");
  };
  items.read_rows(input, start,
                  [&](const RowBatch& batch, size_t row, Annotation& annotation) -> const char* {
                    if (!read_text(batch.columns[0][row], annotation)) return "text";
                    return labels->read(batch.columns[1][row], annotation) ? nullptr : "label";
                  });
  return items.finish();
}

ItemManifest write_pair_dataset(const PairOptions& pairs, const ItemDatasetOptions& options) {
  TextItems items(options, pairs.skip_bad);
  const auto start = [&](TableReader& reader) {
    std::vector<std::string> columns = {
        pair_column(reader, pairs.anchor, {"anchor", "query", "question"}).value_or("anchor"),
        pair_column(reader, pairs.positive, {"positive", "pos", "answer", "passage", "document"})
            .value_or("positive")};
    if (const auto negative = pair_column(reader, pairs.negative, {"negative", "neg"}))
      columns.push_back(*negative);
    reader.start(columns, "reading",
                 "name them with --anchor-column and --positive-column, or give --label-column");
  };
  items.read_rows(pairs.input, start,
                  [](const RowBatch& batch, size_t row, Annotation& annotation) -> const char* {
                    if (!read_text(batch.columns[0][row], annotation)) return "anchor";
                    for (const std::vector<TableCell>& column : std::span(batch.columns).subspan(1)) {
                      if (Annotation more; read_text(column[row], more))
                        annotation.more_texts.push_back(more.text.value_or(""));
                      if (annotation.more_texts.empty()) return "positive";
                    }
                    return nullptr;
                  });
  return items.finish();
}

ItemManifest write_decision_dataset(const InputOptions& input, const ItemDatasetOptions& options) {
  const ItemSchema schema =
      options.like.value_or(ItemSchema{.tokenizer = options.tokenizer, .text_length = options.context});
  TextItems items(options, input.skip_bad);
  int64_t unanswered = 0;
  items.read_records(input, [&](const Record& record) {
    const Decision decision = read_decision(record.object(), record.place);
    std::vector<Annotation> answered;
    for (const TypedQuestion& question : decision.questions) {
      unanswered += question.targets.empty() ? 1 : 0;
      if (question.targets.empty()) continue;
      encode_question(question, {}, schema, record.place);  // refuses it here, where its place is known
      Annotation& one = answered.emplace_back(Annotation{.text = decision.state,
                                                         .more_texts = {question.instructions},
                                                         .question = static_cast<uint8_t>(question.type),
                                                         .targets = question.targets});
      one.more_texts.insert(one.more_texts.end(), question.options.begin(), question.options.end());
    }
    return answered;
  });
  if (unanswered > 0)
    console::note("left out {} with neither an answer nor targets", counted(unanswered, "question"));
  return items.finish();
}

}  // namespace dew
