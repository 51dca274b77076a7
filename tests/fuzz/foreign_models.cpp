// Targets for the models that other programs write.
#include <algorithm>
#include <functional>
#include <numeric>
#include <sstream>

#include "base/error.h"
#include "fuzz/targets.h"
#include "interop/gguf/gguf_file.h"
#include "interop/gguf/gguf_tokenizer.h"
#include "interop/model_source.h"
#include "support/paths.h"

namespace dew::test {
namespace {

template <class... Types>
void read_key_as_any(const GgufFile& file, const std::string& key) {
  const auto attempt = [&]<class T>(std::type_identity<T>) {
    try {
      file.get<T>(key);
    } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): most types are not the key's
    }
  };
  (attempt(std::type_identity<Types>()), ...);
  (attempt(std::type_identity<std::vector<Types>>()), ...);
}

/// The weights are zeros, so that an input need hold only a header.
Path write_gguf_model(const Scratch& scratch, std::string_view header) {
  return scratch.write("model.gguf", std::string(header) + std::string(kMaxFuzzContent / 16, 0));
}

void read_small_model(const ModelSource& model) {
  if (model.checkpoint().parameters() <= kMaxFuzzContent) model.checkpoint().verify();
}

}  // namespace

void fuzz_gguf(const Scratch& scratch, std::string_view input) {
  const GgufFile file(scratch.write("model.gguf", input));
  for (const std::string& key : file.keys()) read_key_as_any<bool, int64_t, double, std::string>(file, key);
  if (file.has("tokenizer.ggml.tokens")) {
    const Tokenizer tokenizer = read_gguf_tokenizer(file);
    tokenizer.decode(tokenizer.encode("the  theme <s>caf\xc3\xa9", /*allow_special=*/true));
  }
  for (const auto& [name, tensor] : file.tensors()) {
    const Encoding encoding = tensor.encoding.value();
    std::string bytes;
    expect(tensor.extent.open(0)->append_to(bytes, tensor.extent.bytes), "a tensor lies inside its file");
    std::vector<float> values(
        std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies()));
    expect(encoded_bytes(encoding, std::ssize(values)) == std::ssize(bytes),
           "a tensor's bytes suit its shape");
    decode_values(encoding, bytes, values);
    if (!fits(encoding, values)) continue;
    decode_values(encoding, encode_values(encoding, values), values);
    expect(fits(Encoding::f32, values), "values that fit are encoded as finite ones");
  }
}

void fuzz_gguf_model(const Scratch& scratch, std::string_view input) {
  read_small_model(ModelSource(write_gguf_model(scratch, input)));
}

/// The input is adapter_config.json, a form feed, and a line for each tensor: its name and its shape.
void fuzz_peft(const Scratch& scratch, std::string_view input) {
  if (!scratch.has("peft")) {
    create_directory(scratch / "peft");
    write_gguf_model(scratch, read_file(source_path("tests/data/fuzz/gguf-model/llama")));
  }
  const std::string_view config = input.substr(0, input.find('\f'));
  scratch.write("peft/adapter_config.json", config);
  std::vector<TensorEntry> tensors;
  std::istringstream lines{std::string(input.substr(config.size()))};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    TensorEntry tensor{.dtype = "F32"};
    if (!(words >> tensor.name) || tensor.name == "__metadata__" ||
        std::ranges::count(tensors, tensor.name, &TensorEntry::name) > 0)
      continue;
    for (uint16_t length = 0; tensor.shape.size() < 2 && words >> length;) tensor.shape.push_back(length);
    tensor.bytes = 4 * tensor.elements();
    tensors.push_back(tensor);
  }
  if (bytes_in(tensors) > kMaxFuzzContent) return;
  scratch.write("peft/adapter_model.safetensors",
                serialize({.tensors = tensors}, "peft") + std::string(bytes_in(tensors), '\x3c'));
  read_small_model(ModelSource(scratch / "peft", {}, scratch / "model.gguf"));
}

}  // namespace dew::test
