#include "support/stderr.h"

#include <fcntl.h>
#include <unistd.h>

#include "support/scratch.h"

namespace dew::test {
namespace {

class Redirection {
 public:
  explicit Redirection(const Path& file) : original_(dup(STDERR_FILENO)) {
    const int descriptor = creat(file.c_str(), S_IRUSR | S_IWUSR);
    dup2(descriptor, STDERR_FILENO);
    close(descriptor);
  }
  ~Redirection() {
    dup2(original_, STDERR_FILENO);
    close(original_);
  }

 private:
  int original_;
};

}  // namespace

std::string stderr_of(FunctionRef<void()> action) {
  const Scratch scratch;
  {
    const Redirection redirection(scratch / "stderr");
    action();
  }
  return scratch.read("stderr");
}

}  // namespace dew::test
