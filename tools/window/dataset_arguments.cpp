#include "window/dataset_arguments.h"

#include "data/dataset.h"
#include "data/manifest.h"
#include "data/windows.h"
#include "interop/model_folder.h"

namespace dew {

Codec codec_like(const std::string& path) {
  if (!std::filesystem::exists(path) && path.find(':') == std::string::npos)
    throw DataError("--like: {}: no such dataset or model", path);
  return has_manifest(path) ? Dataset::open(path)->codec() : open_model(path).info().codec;
}

void DatasetArguments::add_output_to(Command command) {
  command.option("-o,--output", output, "The dataset folder to write").value_name("DIR").required();
}

void DatasetArguments::add_required_to(Command command) {
  tokenizer.add_to(command).required();
  add_output_to(command);
  command.option("--context", context, "The tokens that a model sees at once")
      .range(1, kMaxContext)
      .required();
}

void SplitArguments::add_to(Command command, const std::string& item, const std::string& split_by_help) {
  const Option shares =
      command.option("--ratios", ratios, "The shares of train, val and test; 1 makes only train")
          .value_name("SHARES")
          .show_default();
  const Option method =
      command.option("--split-by", split_by, split_by_help).choices({"document", "position"}).show_default();
  command.option("--seed", seed, "Picks each " + item + "'s split").show_default();
  command.option("--val", val_paths, "An input of the val split, for data that is already split")
      .value_name("INPUT")
      .excludes(shares)
      .excludes(method);
  command.option("--test", test_paths, "An input of the test split, likewise")
      .value_name("INPUT")
      .excludes(shares)
      .excludes(method);
}

}  // namespace dew
