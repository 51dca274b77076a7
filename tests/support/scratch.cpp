#include "support/scratch.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.h"
#include "support/paths.h"

namespace dew::test {

namespace fs = std::filesystem;

Scratch::Scratch() {
  std::string name = fs::temp_directory_path() / "dew-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw_file_error(name, "create");
  root_ = name;
  work_ = root_ / "work";
  fs::create_directory(work_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

Path Scratch::write(const std::string& name, std::string_view bytes) const {
  Path path = work_ / name;
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::string Scratch::read(const std::string& name) const {
  return read_file(work_ / name);
}

bool Scratch::has(const std::string& name) const {
  return fs::exists(work_ / name);
}

std::vector<std::string> Scratch::list(const std::string& folder) const {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(work_ / folder)) names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

Outcome Scratch::run(const std::string& command) const {
  std::string script = fmt::format(
      "cd '{}' && exec </dev/null >../out 2>../err && export PATH='{}':\"$PATH\" DEW_SOURCE='{}'\n"
      "export CUDA_VISIBLE_DEVICES=\nset -o pipefail\n{}",
      work_.string(), bin_folder().string(), source_path("").string(), command);
  std::string shell = "bash";
  std::string flag = "-c";
  const std::array<char*, 4> arguments = {shell.data(), flag.data(), script.data(), nullptr};
  pid_t child = 0;
  int status = 0;
  if (posix_spawnp(&child, "bash", nullptr, nullptr, arguments.data(), environ) != 0 ||
      waitpid(child, &status, 0) != child) {
    throw InternalError("cannot run bash");
  }
  return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          .out = read_file(root_ / "out"),
          .err = read_file(root_ / "err")};
}

std::string Scratch::must_run(const std::string& command) const {
  const Outcome outcome = run(command);
  if (outcome.status != 0) throw InternalError("`{}` exited {}: {}", command, outcome.status, outcome.err);
  return outcome.out;
}

std::vector<Json> Scratch::json_lines(const std::string& command) const {
  std::vector<Json> lines;
  std::istringstream text(must_run(command));
  for (std::string line; std::getline(text, line);) lines.push_back(parse_json(line, command));
  return lines;
}

}  // namespace dew::test
