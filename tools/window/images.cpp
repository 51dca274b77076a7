#include <charconv>

#include "common/image_options.h"
#include "common/input_options.h"
#include "common/table_options.h"
#include "data/items/item_windowing.h"
#include "data/splits/split_names.h"
#include "data/text/windows.h"
#include "io/file/input_files.h"
#include "window/commands.h"
#include "window/items.h"

namespace dew {
namespace {

constexpr int64_t kMaxSide = 4096;

struct ImagesArguments {
  ImageOptions images;
  ImageArguments reading;
  LabelOptions labels;
  LabelArguments labelling;
  TableArguments table;
  EncodingOption encoding;
  DatasetArguments dataset;
  std::optional<std::string> label_order;
  std::optional<std::string> size;
  std::optional<std::string> channels;
  bool json = false;
};

Framing parse_size(const std::string& text, const ImageArguments& reading) {
  int64_t width = 0;
  const char* end = text.data() + text.size();
  const char* next = std::from_chars(text.data(), end, width).ptr;
  int64_t height = next == end ? width : 0;
  if (next != end && *next == 'x') next = std::from_chars(next + 1, end, height).ptr;
  if (next == end && std::min(width, height) >= 1 && std::max(width, height) <= kMaxSide)
    return reading.framing(width, height);
  throw UsageError("--size: '{}' is not N or WIDTHxHEIGHT, with sides from 1 to {}", text, kMaxSide);
}

/// Files that are named, and the pictures below folders. The reader reports what else a folder holds.
std::vector<std::string> list_pictures(const std::vector<std::string>& inputs, const std::string& output) {
  std::vector<std::string> paths = list_input_files({.paths = inputs, .output = output}).paths;
  if (paths == inputs) return paths;
  std::erase_if(paths, [](const std::string& path) { return !is_named_as_picture(path); });
  if (paths.empty())
    throw DataError("{}: the folder holds no PNG, JPEG, WebP or BMP; name an IDX or .npy file itself",
                    inputs.front());
  return paths;
}

LabelOptions label_options(const ImagesArguments& arguments, const ItemDatasetOptions& dataset) {
  LabelOptions labels = arguments.labels;
  labels.type = dataset.label_type;
  labels.table = arguments.table.options();
  labels.table.encoding = arguments.encoding.name();
  if (arguments.label_order)
    labels.order = arguments.label_order == "numeric" ? LabelOrder::numeric : LabelOrder::listed;
  const std::optional<std::string>& type = arguments.labelling.type;
  const std::optional<ItemSchema>& like = dataset.like;
  // A published encoder settles only how pictures are framed.
  const bool is_settled = like && (like->label != LabelKind::none || like->tokenizer || !like->resampling);
  labels.seeks_labels = is_settled ? like->label != LabelKind::none : type != "caption" && type != "none";
  labels.seeks_captions = like ? like->tokenizer.has_value() : !type || type == "caption";
  return labels;
}

ExitStatus write_images(const ImagesArguments& arguments, Command command) {
  if (arguments.labelling.like)
    command.refuse({"--size", "--channels", "--tokenizer", "--context"}, "is settled by --like");
  if (!arguments.labelling.like && !arguments.size) command.refuse({"--fit"}, "is for --size");
  if (arguments.labels.paths.empty()) command.refuse({"--label-order"}, "is for --labels");
  if (arguments.labelling.type == "none") command.refuse({"--labels"}, "is not for --label-type none");
  const auto list = [&](const std::vector<std::string>& inputs) {
    return list_pictures(inputs, arguments.dataset.output);
  };
  const ResolvedSplits splits =
      arguments.dataset.splitting.resolve(arguments.images.paths, {.list = list, .are_pictures = true});
  ItemDatasetOptions options =
      arguments.labelling.options(arguments.dataset, splits, arguments.encoding.name());
  if (arguments.channels) options.channels = arguments.channels == "1" ? 1 : 3;

  ImageOptions images = arguments.reading.options(options.like ? &*options.like : nullptr);
  images.paths = splits.paths[kTrainSplit];
  images.skip_bad = arguments.images.skip_bad;
  images.output = options.output;
  if (arguments.size) images.framing = parse_size(*arguments.size, arguments.reading);
  LabelOptions labels = label_options(arguments, options);
  const SplitArguments& splitting = arguments.dataset.splitting;
  const bool is_by_names =
      !splits.held_out_by_name.empty() && splitting.val_paths.empty() && splitting.test_paths.empty();
  labels.keeps_order = (is_by_names && sort_by_split(labels.paths)) || !splits.is_reordered;

  report_items(write_image_dataset(images, labels, options), options, arguments.json);
  return ExitStatus::done;
}

}  // namespace

void add_images_command(Command tool) {
  const auto arguments = std::make_shared<ImagesArguments>();
  Command command =
      tool.subcommand("images", "Turn pictures or clips, with any labels or captions, into a dataset");
  command.option("INPUT", arguments->images.paths,
                 "Folders of PNG, JPEG, WebP and BMP, whose subfolders are the classes, or such files, IDX "
                 "or .npy; '-' or none means stdin");
  arguments->dataset.add_output_to(command);
  command.option("--size", arguments->size, "Resize to this many pixels (default: all have one size already)")
      .value_name("N|WxH");
  arguments->reading.add_to(command);
  command.option("--channels", arguments->channels, "Grey or colour (default: colour if any image has it)")
      .choices({"1", "3"});
  command
      .option(
          "--labels", arguments->labels.paths,
          "A table of file and label or caption, or an IDX or .npy with one for each image; may be repeated")
      .value_name("FILE");
  command.option("--label-column", arguments->labels.column, "The column that holds them (default: found)")
      .value_name("NAME");
  command
      .option("--file-column", arguments->labels.file_column,
              "The column that names the images (default: found)")
      .value_name("NAME");
  command
      .option("--label-order", arguments->label_order,
              "For labels that name no file: the images as listed, or with 2.png before 10.png")
      .choices({"listed", "numeric"});
  arguments->encoding.add_to(command);
  arguments->table.add_reading_to(command);
  arguments->labelling.add_to(command, /*or_captions=*/true);
  command
      .option("-t,--tokenizer", arguments->dataset.tokenizer.path,
              "For captions (default: one is learnt from them)")
      .value_name("TOK");
  command
      .option("--context", arguments->dataset.context, "The most tokens of a caption (default: none is cut)")
      .range(2, kMaxContext);
  arguments->dataset.splitting.add_to(command, "image", "By a hash of each image, or in the order read");
  command.flag("--skip-bad", arguments->images.skip_bad,
               "Skip unreadable and unlabelled images and say how many, instead of stopping");
  command.flag("--json", arguments->json, "Print what 'info --json' would");
  command.examples({"dew-window images photos/ -o data --size 64",
                    "dew-window images train-images-idx3-ubyte.gz --val t10k-images-idx3-ubyte.gz -o data",
                    "dew-window images photos/ --labels captions.csv -o data --size 48x32 --skip-bad",
                    "dew-window images clips.npy --labels actions.npy --classes walk,run,jump -o data"});
  command.on_run([arguments, command] { return write_images(*arguments, command); });
}

}  // namespace dew
