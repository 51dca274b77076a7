#include "base/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "base/environment.h"
#include "base/printable.h"

namespace dew::console {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";

struct State {
  std::mutex mutex;
  std::string program = "dew";
  bool quiet = false;
  bool muted = false;
  bool status_shown = false;
};

State& state() {
  static State instance;
  return instance;
}

bool is_terminal() {
  return isatty(STDERR_FILENO) == 1 && variable_or("TERM") != "dumb";
}

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string label(std::string_view word, int colour) {
  const bool coloured = is_terminal() && variable_or("NO_COLOR").empty();
  return coloured ? fmt::format("{}: \033[1;{}m{}:\033[0m ", state().program, colour, word)
                  : fmt::format("{}: {}: ", state().program, word);
}

void write(std::string_view text) {
  // A broken stderr must not end the work that it reports on.
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

}  // namespace

void set_program_name(std::string name) {
  state().program = std::move(name);
}

void set_quiet(bool quiet) {
  state().quiet = quiet;
}

void mute() {
  state().quiet = state().muted = true;
}

bool is_live() {
  return !state().quiet && is_terminal();
}

void show_status(std::string_view text) {
  const std::lock_guard lock(state().mutex);
  if (!is_live() || (text.empty() && !state().status_shown)) return;
  write(fmt::format("{}{}", kEraseLine, printable(text).substr(0, terminal_width() - 1)));
  state().status_shown = !text.empty();
}

void print(Level level, std::string_view message) {
  const std::lock_guard lock(state().mutex);
  if ((level == Level::note && state().quiet) || (level == Level::warning && state().muted)) return;
  std::string line(std::exchange(state().status_shown, false) ? kEraseLine : "");
  if (level == Level::warning) line += label("warning", 33);
  if (level == Level::error) line += label("error", 31);
  write(fmt::format("{}{}\n", line, printable(message)));
}

}  // namespace dew::console
