#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace dew {

/// A file that is installed with the tools, by its path below the folder that holds their bin/.
std::filesystem::path installed_file(std::string_view path);

/// A library that is loaded on first use, so that the tools start without it. It is never unloaded.
class SharedLibrary {
 public:
  /// Throws a DataError that gives the loader's reason and then `remedy`. With `is_global`, libraries that
  /// are loaded later see its symbols.
  SharedLibrary(const std::string& name, std::string_view remedy, bool is_global = false);

  template <class Function>
  void find(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  std::string name_;
  void* handle_;
};

}  // namespace dew
