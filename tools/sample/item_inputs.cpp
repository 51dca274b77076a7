#include "sample/item_inputs.h"

#include "infer/document_ids.h"
#include "io/file/input_files.h"
#include "io/table/reader.h"

namespace dew {
namespace {

/// Numbers the texts of each source from 0.
class TextOrigins {
 public:
  const ItemOrigin& next(const std::string& source) {
    last_ = {source, source == last_.source ? last_.index + 1 : 0};
    return last_;
  }

 private:
  ItemOrigin last_;
};

bool are_tables(const InputArguments& inputs) {
  if (inputs.format()) return inputs.format() != "text" && inputs.format() != "raw";
  return std::ranges::any_of(list_input_files({.paths = inputs.paths()}).paths,
                             [](const std::string& path) { return table_format_of(path).has_value(); });
}

void feed_rows(const ItemInputs& given, ItemStream& stream) {
  TableArguments table = given.table;
  table.set_inputs(given.inputs);
  TableOptions options = table.options();
  options.output = given.output;
  options.keeps_empty_rows = true;
  options.expected_columns = {given.inputs.field()};
  TableReader reader(options);
  reader.start(options.expected_columns, "reading", "name the one with the text with --field");
  TextOrigins origins;
  for (auto batches = reader.read(); !batches.empty(); batches = reader.read()) {
    for (const RowBatch& batch : batches) {
      for (const TableCell& cell : batch.columns.front())
        stream.add_text(origins.next(batch.source->path), cell.text);
    }
  }
}

void feed_documents(const ItemInputs& given, ItemStream& stream) {
  constexpr size_t kChunkBytes = 1 << 20;
  InputOptions options = given.inputs.options("reading");
  options.output = given.output;
  DocumentReader documents(options);
  DocumentSources sources(documents);
  TextOrigins origins;
  std::string text;
  int64_t document = 0;
  for (DocumentChunk chunk; documents.read(chunk, kChunkBytes);) {
    size_t start = 0;
    for (const size_t end : chunk.ends) {
      text += std::string_view(chunk.text).substr(start, end - start);
      stream.add_text(origins.next(sources.path_of(document++)), std::exchange(text, {}));
      start = end;
    }
    // No model's context is this long.
    if (text.size() < 16 * kChunkBytes) text += std::string_view(chunk.text).substr(start);
  }
}

}  // namespace

void ItemInputs::check_options(Command command, const Codec& codec, std::vector<std::string> own) {
  own.insert(own.end(), {"--device", "--output", "--json", "--weights", "--activations", "--base"});
  if (codec.items().image) {
    own.insert(own.end(), {"--fit", "--range", "--alpha", "--layout", "--skip-bad"});
  } else {
    own.insert(own.end(), {"--input-format", "--field", "--separator", "--header", "--delimiter", "--quotes",
                           "--encoding"});
  }
  command.refuse_all_but(own, fmt::format("is not for a model of {}", codec.terms().subject));
}

void ItemInputs::feed(const ItemSchema& schema, ItemStream& stream) const {
  if (schema.image) {
    ImageOptions options = images.options(&schema);
    options.paths = inputs.paths();
    options.skip_bad = inputs.skips_bad();
    options.output = output;
    read_images(options, [&](Image image, const ImageOrigin& origin) {
      stream.add_image({origin.path, origin.index.value_or(0)}, std::move(image));
    });
  } else {
    (are_tables(inputs) ? feed_rows : feed_documents)(*this, stream);
  }
  stream.finish();
}

}  // namespace dew
