#include "interop/onnx/onnx_file.h"

#include <new>

#include "base/error.h"
#include "base/shared_library.h"
#include "base/version.h"
#include "io/file/atomic.h"

namespace dew {
namespace {

using OnnxEncoder = decltype(&dew_encode_onnx);

#ifdef DEW_ONNX_MODULE
OnnxEncoder load_onnx_encoder() {
  const SharedLibrary library(installed_file(DEW_ONNX_MODULE),
                              "keep the build's lib/ beside its bin/, and build again if ONNX has changed");
  OnnxEncoder encode = nullptr;
  library.find(encode, "dew_encode_onnx");
  return encode;
}
#else
OnnxEncoder load_onnx_encoder() {
  throw UsageError(
      "--format onnx: this dew was built without the ONNX library; install libonnx-dev and libprotobuf-dev, "
      "or "
      "conda-forge's libonnx, and build again");
}
#endif

[[noreturn]] void refuse_onnx_size(const std::string& name) {
  throw DataError(
      "{}: is too large for an ONNX file, which holds 2 GiB, or about 536 million weights; train a narrower "
      "model, or one with fewer labels",
      name);
}

}  // namespace

void require_onnx_export(const std::string& name, int64_t parameters) {
  if (parameters > kMaxOnnxBytes / int64_t{sizeof(float)}) refuse_onnx_size(name);
  load_onnx_encoder();
}

void write_onnx(OnnxModel model, const std::string& name, const Path& path) {
  model.producer = "dew";
  model.producer_version = version();
  const OnnxEncoder encode = load_onnx_encoder();
  std::string bytes;
  try {
    encode(model, bytes);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw InternalError("{}: ONNX's checker refuses its graph: {}", name, error.what());
  }
  if (bytes.empty()) refuse_onnx_size(name);
  write_file_atomically(path, bytes);
}

/// Protobuf writes fields in order: 1 is the IR version, in one byte, and 2 the producer.
bool is_dews_onnx(std::string_view start) {
  return start.size() > 2 && start[0] == '\x08' && start.substr(2).starts_with("\x12\003dew");
}

}  // namespace dew
