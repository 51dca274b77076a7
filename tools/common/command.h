#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own name
class App;
class Option;
}  // namespace CLI

// A thin wrapper of CLI11, so that its large header is compiled once and every tool behaves alike.
namespace dew {

class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  Option required();
  Option choices(const std::vector<std::string>& names);
  /// Both ends are allowed.
  Option range(double least, double most);
  /// The value's placeholder in --help, such as FILE.
  Option value_name(const std::string& name);
  /// Shows the target's present value in --help.
  Option show_default();
  Option excludes(Option other);

 private:
  CLI::Option* option_;
};

class Command {
 public:
  explicit Command(CLI::App* app) : app_(app) {}

  Command subcommand(const std::string& name, const std::string& summary);

  /// `names` is "-o,--output", or a bare "INPUT" for a positional. The target must outlive the parse.
  /// Targets: std::string, int64_t, uint64_t, double, a std::optional of one of them, or a
  /// std::vector<std::string>, which takes one value each time the option is given.
  template <class Target>
  Option option(const std::string& names, Target& target, const std::string& help);
  Option flag(const std::string& names, bool& target, const std::string& help);

  /// After parsing, each throws "OPTION: REASON" for an option that was given. Names are the long forms.
  void refuse(const std::vector<std::string>& names, const std::string& reason) const;
  void refuse_all_but(const std::vector<std::string>& names, const std::string& reason) const;

  /// For an option of a shared group that means something else in this command.
  void replace_help(const std::string& name, const std::string& help);
  /// The long names of the options so far.
  std::vector<std::string> option_names() const;

  /// The command lines that end --help.
  void examples(const std::vector<std::string>& lines);

  /// After the parse: the last value of an option, by its long name, and all the positional arguments.
  std::optional<std::string> value_of(const std::string& name) const;
  std::vector<std::string> positionals() const;

  /// A check to make between the parse and the action. It throws to refuse the command.
  void before_run(std::function<void()> check);
  /// What to do once the command line is parsed.
  void on_run(std::function<ExitStatus()> action);

 private:
  CLI::App* app_;
};

struct Tool {
  std::string name;
  std::string summary;
  std::function<void(Command)> define;
};

/// All of a tool's `main`: parses, runs, and turns any error into one message and an exit status.
int run_tool(const Tool& tool, int argc, char** argv);

/// This process's argv.
const std::vector<std::string>& command_line();

}  // namespace dew
