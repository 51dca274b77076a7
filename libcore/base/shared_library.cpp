#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace dew {

std::filesystem::path installed_file(std::string_view path) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() / path;
}

SharedLibrary::SharedLibrary(const std::string& name, std::string_view remedy, bool is_global)
    : name_(name), handle_(dlopen(name.c_str(), RTLD_LAZY | (is_global ? RTLD_GLOBAL : RTLD_LOCAL))) {
  if (handle_ == nullptr) throw DataError("{}; {}", dlerror(), remedy);
}

void* SharedLibrary::address_of(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) throw DataError("{} has no {}", name_, symbol);
  return address;
}

}  // namespace dew
