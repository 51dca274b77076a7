// Targets for the models that other programs write.
#include <functional>
#include <numeric>

#include "base/error.h"
#include "fuzz/targets.h"
#include "interop/gguf/gguf_file.h"

namespace dew::test {
namespace {

template <class... Types>
void read_key_as_any(const GgufFile& file, const std::string& key) {
  const auto attempt = [&](auto type) {
    try {
      file.get<decltype(type)>(key);
    } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): most types are not the key's
    }
  };
  (attempt(Types{}), ...);
  (attempt(std::vector<Types>{}), ...);
}

}  // namespace

void fuzz_gguf(const Scratch& scratch, std::string_view input) {
  const GgufFile file(scratch.write("model.gguf", input));
  for (const std::string& key : file.keys()) read_key_as_any<bool, int64_t, double, std::string>(file, key);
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

}  // namespace dew::test
