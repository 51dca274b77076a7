#include "interop/hf/hf_tensors.h"

#include "base/error.h"

namespace dew {
namespace {

constexpr int64_t kCompareBytes = 1 << 20;

std::optional<Encoding> encoding_of(std::string_view dtype) {
  if (dtype == "F32") return Encoding::f32;
  if (dtype == "F16") return Encoding::f16;
  return dtype == "BF16" ? std::optional(Encoding::bf16) : std::nullopt;
}

/// Older releases also saved attention masks and RoPE frequencies, which follow from the config.
bool is_buffer(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attention.bias") ||
         name.ends_with(".masked_bias") || name.ends_with(".inv_freq");
}

/// The name that a multimodal model's tensor has in the text model. Nothing for one of the image encoder.
std::optional<std::string> name_in_text_model(std::string name) {
  if (name.starts_with("model.")) name.erase(0, name.find('.') + 1);
  if (name.starts_with("vision_tower.") || name.starts_with("multi_modal_projector.")) return std::nullopt;
  return name.starts_with("language_model.") ? name.substr(name.find('.') + 1) : name;
}

/// A model saved without its head omits the base from its names.
std::string whole_name(const std::string& name, const Naming& naming) {
  if (name == "lm_head.weight" || name == head_name(naming)) return head_name(naming);
  return name.starts_with(naming.base) || name.starts_with("lm_head.") ? name
                                                                       : std::string(naming.base) + name;
}

}  // namespace

std::string without_wrappers(const std::string& name) {
  std::string path = "." + name;
  for (const std::string_view wrapper :
       {"._orig_mod.", ".module.", "._fsdp_wrapped_module.", "._checkpoint_wrapped_module."}) {
    for (size_t at = path.find(wrapper); at != std::string::npos; at = path.find(wrapper))
      path.erase(at, wrapper.size() - 1);
  }
  return path.substr(1);
}

ForeignTensors read_safetensors_tensors(const Path& path) {
  const auto file = std::make_shared<File>(File::open_to_read(path));
  std::string prefix(kGitLfsPointer.size(), 0);
  file->read_at(0, prefix);
  if (prefix.starts_with(kGitLfsPointer)) {
    throw DataError("{}: is a Git LFS pointer, not the weights; run 'git lfs pull'", path.string());
  }
  const ZstdReader reader(path);
  if (reader.size() != reader.stored_size()) {
    throw DataError("{}: is compressed; decompress it with zstd -d", path.string());
  }
  ForeignTensors tensors;
  for (const TensorEntry& entry : read_safetensors_header(reader).tensors) {
    const Extent extent{.file = file, .offset = entry.offset, .bytes = entry.bytes};
    tensors[entry.name] = {
        .extent = extent, .dtype = entry.dtype, .encoding = encoding_of(entry.dtype), .shape = entry.shape};
  }
  return tensors;
}

std::optional<std::string> name_in_model(const std::string& stored, const Naming& naming,
                                         bool is_multimodal) {
  const std::string unwrapped = without_wrappers(stored);
  const std::optional<std::string> name = is_multimodal ? name_in_text_model(unwrapped) : unwrapped;
  if (!name || is_buffer(stored)) return std::nullopt;
  return whole_name(*name, naming);
}

std::string head_name(const Naming& naming) {
  return fmt::format("{}.weight", naming.modules.at("head"));
}

bool have_same_bytes(const Extent& first, const Extent& second) {
  const auto first_stream = first.open(0);
  const auto second_stream = second.open(0);
  std::string first_bytes(kCompareBytes, 0);
  std::string second_bytes(kCompareBytes, 0);
  for (int64_t done = 0; done < first.bytes; done += kCompareBytes) {
    first_stream->read(first_bytes);
    second_stream->read(second_bytes);
    if (first_bytes != second_bytes) return false;
  }
  return first.bytes == second.bytes;
}

}  // namespace dew
