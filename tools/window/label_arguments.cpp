#include "base/console.h"
#include "data/items/label_files.h"
#include "interop/model_template.h"
#include "io/json/json.h"
#include "task/task.h"
#include "task/wanted_bos.h"
#include "window/items.h"

namespace dew {
namespace {

constexpr size_t kMaxClassFileBytes = 10'000'000;

std::string text_of_class_file(const std::string& path, const std::string& encoding) {
  std::optional<std::string> text = read_small_text(path, encoding, kMaxClassFileBytes);
  if (!text) throw DataError("{}: is too long for a list of classes", path);
  return *std::move(text);
}

std::vector<std::string> class_names(const std::string& given, const std::string& encoding) {
  std::error_code not_a_path;
  const bool is_file =
      std::filesystem::exists(given, not_a_path) && !std::filesystem::is_directory(given, not_a_path);
  std::string text = is_file ? text_of_class_file(given, encoding) : given;
  if (is_file) text.erase(text.find_last_not_of(" \t\r\n") + 1);
  std::vector<std::string> names;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(is_file ? '\n' : ',', start), text.size());
    std::string name = text.substr(start, end - start);
    name.erase(name.find_last_not_of(" \t\r") + 1).erase(0, name.find_first_not_of(" \t"));
    if (name.empty()) throw UsageError("--classes: name {} is empty", names.size() + 1);
    names.push_back(replace_invalid_utf8(name));
    start = end + 1;
  }
  if (names.size() == 1)
    throw UsageError("--classes: '{}' is neither a file nor a list of several names", given);
  return names;
}

LabelType label_type(const std::optional<std::string>& type, const ItemDatasetOptions& options) {
  if (type == "class") return LabelType::classes;
  if (type == "number") return LabelType::number;
  if (type == "caption") return LabelType::caption;
  const LabelKind kind = options.like ? options.like->label : LabelKind::none;
  if (type == "several" || kind == LabelKind::several) return LabelType::several;
  if (kind == LabelKind::number) return LabelType::number;
  return !options.classes.empty() || kind == LabelKind::classes ? LabelType::classes : LabelType::inferred;
}

}  // namespace

void LabelArguments::add_to(Command command, bool or_captions) {
  std::vector<std::string> types = {"class", "number", "several"};
  if (or_captions) types.insert(types.end(), {"caption", "none"});
  command
      .option("--label-type", type,
              "What the labels are (default: numbers if any has a fraction, several if lists, else classes)")
      .choices(types);
  const Option names =
      command.option("--classes", classes, "The classes' names in order, or a file with one on each line")
          .value_name("A,B");
  command.option("--like", like, "Take the sizes, classes and scale of this dataset or model")
      .value_name("DIR")
      .excludes(names);
}

ItemDatasetOptions LabelArguments::options(const DatasetArguments& dataset, const ResolvedSplits& splits,
                                           const std::string& encoding) const {
  ItemDatasetOptions options{.output = dataset.output, .context = dataset.context};
  dataset.splitting.apply_to(options, splits);
  options.left_out = splits.left_out;
  if (!dataset.tokenizer.path.empty()) options.tokenizer = dataset.tokenizer.load();
  if (classes) options.classes = class_names(*classes, encoding);
  if (like) options.like = item_schema_like(codec_like(*like), *like);
  options.label_type = label_type(type, options);
  return options;
}

void follow_tokenizer_model(const DatasetArguments& dataset, ItemDatasetOptions& options) {
  constexpr int64_t kUsualContext = 512;
  const std::string& source = dataset.tokenizer.path;
  if (options.like) {
    if (options.like->tokenizer && options.tokenizer &&
        options.like->tokenizer->fingerprint() != options.tokenizer->fingerprint())
      console::warn("-t is not used, since --like has a tokenizer of its own");
    return;
  }
  if (!options.tokenizer) throw UsageError("--tokenizer is required; see --help");
  options.add_bos = asks_for_bos(source, *options.tokenizer);
  if (options.context == 0)
    options.context = std::min(context_of_model(source).value_or(kUsualContext), kUsualContext);
}

}  // namespace dew
