#include "hub/checksum.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/progress.h"

namespace dew::hub {
namespace {

constexpr int64_t kHashedBlockBytes = 1 << 20;

}  // namespace

Checksum::Checksum(const RemoteFile& file) : file_(file), context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), file.is_lfs ? EVP_sha256() : EVP_sha1(), nullptr) != 1)
    throw DataError("OpenSSL offers no {}; check its configuration", file.is_lfs ? "SHA-256" : "SHA-1");
  if (!file.is_lfs) add(fmt::format("blob {}{}", file.size, '\0'));  // git's object header
}

void Checksum::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

void Checksum::add(const File& stored, int64_t size) {
  Progress progress({.label = "checking " + file_.name, .unit = "bytes", .total = size});
  std::string block;
  for (int64_t offset = 0; offset < size; offset += kHashedBlockBytes) {
    block.resize(std::min(kHashedBlockBytes, size - offset));
    add({block.data(), stored.read_at(offset, block)});
    progress.advance(std::ssize(block));
  }
}

bool Checksum::matches() {
  std::vector<unsigned char> digest(EVP_MD_CTX_size(context_.get()));
  EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, "")) == file_.checksum;
}

}  // namespace dew::hub
