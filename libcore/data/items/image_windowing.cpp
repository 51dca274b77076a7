#include "data/items/image_labels.h"
#include "data/items/item_sources.h"
#include "data/items/item_windowing.h"

namespace dew {

ItemManifest write_image_dataset(const ImageOptions& images, const LabelOptions& labels,
                                 const ItemDatasetOptions& options) {
  const std::map<size_t, InputOptions> inputs = paths_by_split(images.paths, options);
  std::vector<size_t> splits;
  std::vector<ImageFiles> files;
  for (const auto& [split, input] : inputs) {
    splits.push_back(split);
    files.emplace_back(input.paths, images.output, options.left_out[split]);
  }
  ImageLabels annotations(labels, files, options.like ? options.like->classes : options.classes);
  if (!annotations.may_have_captions() && (options.tokenizer || options.context > 0))
    throw UsageError("--tokenizer and --context are for captions, which --labels gives");
  for (const ImageFiles& split : files) split.note_left_out(annotations.used_files());
  PixelScale scale(files, images.scale);

  ItemWriter writer(options);
  ItemManifest manifest;
  Unlabelled unlabelled(images.skip_bad);
  std::vector<std::vector<int64_t>> counts;
  int64_t places = 0;
  for (size_t part = 0; part < splits.size(); ++part) {
    const size_t split = splits[part];
    const ImagesRead read =
        read_images(files[part], scale, images, [&](const Image& image, ImageOrigin origin) {
          origin.place += places;
          const std::vector<Annotation> found = annotations.find(origin);
          if (found.empty()) unlabelled.add(origin.name(), "label or caption");
          for (const Annotation& annotation : found)
            writer.add(split, image, annotation, origin.name(), origin.index.has_value());
        });
    places += read.places;
    manifest.skipped += read.skipped;
    counts.emplace_back();
    for (const ImagesRead::Input& one : read.inputs) {
      counts.back().push_back(one.images + one.skipped);
      manifest.sources.push_back(
          {source_name(one.path), one.format, chosen_split(split, options), one.bytes, one.images});
    }
  }
  annotations.finish(counts);
  manifest.skipped += unlabelled.report();
  if (images.framing) {
    manifest.schema.fit = images.framing->fit;
    manifest.schema.resampling = images.framing->resampling;
  }
  manifest.schema.range = scale.range();
  manifest.schema.alpha = images.alpha;
  manifest = writer.finish(manifest);
  const auto is_folder = [](const std::string& path) { return std::filesystem::is_directory(path); };
  if (!manifest.schema.tokenizer && manifest.schema.label == LabelKind::none && labels.seeks_labels &&
      std::ranges::count_if(images.paths, is_folder) > 1)
    console::note("only subfolders are classes; if these folders are, give the one that holds them");
  return manifest;
}

}  // namespace dew
