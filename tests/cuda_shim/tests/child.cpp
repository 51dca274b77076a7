#include "cuda_shim/tests/child.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "support/stderr.h"

namespace dew::test {
namespace {

[[noreturn]] void run_as_child(FunctionRef<void()> action) noexcept {
  const rlimit no_core_dump = {};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  // Catch2's handlers would report the death as a failure.
  for (const int signal : {SIGABRT, SIGILL, SIGSEGV}) std::signal(signal, SIG_DFL);
  action();
  _exit(0);
}

}  // namespace

std::string last_words(FunctionRef<void()> action) {
  int status = 0;
  const std::string words = stderr_of([&] {
    const pid_t child = fork();
    if (child == 0) run_as_child(action);
    if (child < 0 || waitpid(child, &status, 0) != child)
      throw InternalError("no child process could be run");
  });
  return status == 0 ? "" : words;
}

}  // namespace dew::test
