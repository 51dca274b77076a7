#include "io/file/temporary.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "base/environment.h"

namespace dew {

File create_temporary(std::string_view contents) {
  const Path folder = variable_or("TMPDIR", "/tmp");
  const std::string name = fmt::format("{} in {} (set by TMPDIR)", contents, folder.string());
  std::string path = folder / "dew-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) throw_file_error(name, "create");
  unlink(path.c_str());
  return {descriptor, name};
}

}  // namespace dew
