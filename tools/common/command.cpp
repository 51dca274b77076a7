#include "common/command.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <csignal>
#include <map>
#include <optional>

#include "base/allocation.h"
#include "base/console.h"
#include "base/nearest.h"
#include "base/parallel.h"
#include "base/version.h"
#include "common/outline.h"
#include "io/file/output.h"

namespace dew {
namespace {

constexpr auto kCommonGroup = "Every tool";

struct Invocation {
  std::vector<std::string> words;
  std::map<const CLI::App*, std::vector<std::function<void()>>> checks;
  std::map<const CLI::App*, std::function<ExitStatus()>> actions;
  std::map<const CLI::App*, std::vector<std::string>>
      examples;  // not CLI11's footer, which newer versions re-wrap
  std::optional<int64_t> threads;
  bool quiet = false;
};

Invocation& invocation() {
  static Invocation instance;
  return instance;
}

// CLI11's own conversion reads "010" as eight, wraps "-1" into an unsigned number and accepts "nan".
template <class Number>
void assign(Number& target, const std::string& text, const std::string& option) {
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, target);
  if (parsed.ec == std::errc() && parsed.ptr == end && std::isfinite(static_cast<double>(target))) return;
  const char* kind = std::is_unsigned_v<Number>   ? "a whole number from 0"
                     : std::is_integral_v<Number> ? "a whole number"
                                                  : "a number";
  throw CLI::ValidationError(option, fmt::format("'{}' is not {}", text, kind));
}

void assign(std::string& target, const std::string& text, const std::string& /*option*/) {
  target = text;
}

template <class Value>
void assign(std::optional<Value>& target, const std::string& text, const std::string& option) {
  assign(target.emplace(), text, option);
}

template <class Value>
constexpr bool kIsText =
    std::is_same_v<Value, std::string> || std::is_same_v<Value, std::optional<std::string>>;

void add_common_options(CLI::App& app, const std::string& tool) {
  const std::string group = kCommonGroup;
  app.set_help_flag("-h,--help", "Show this help")->group(group);
  app.set_version_flag("--version", fmt::format("{} {} (built with: {})", tool, version(), built_features()),
                       "Show the version and what this build holds")
      ->group(group);
  Command(&app)
      .option("--threads", invocation().threads, "Threads to use (default: the job's allocation)")
      .range(1, kMaxThreads);
  app.get_option("--threads")->group(group)->trigger_on_parse();
  app.add_flag("-q,--quiet", invocation().quiet, "Print no progress or notes")->group(group);
}

Outline outline_of(const CLI::App& app) {
  Outline outline{
      .name = app.get_name(), .summary = app.get_description(), .examples = invocation().examples[&app]};
  for (const CLI::Option* option : app.get_options()) {
    Outline::Entry entry{.value = option->get_expected_max() == 0 ? "" : option->get_type_name(),
                         .help = option->get_description(),
                         .is_required = option->get_required(),
                         .repeats = option->get_expected_max() > 1};
    for (const std::string& name : option->get_snames()) entry.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) entry.names.push_back("--" + name);
    if (entry.names.empty()) entry.names.push_back(option->get_name());
    if (!option->get_default_str().empty() && !entry.value.empty())
      entry.help += fmt::format(" (default: {})", option->get_default_str());
    (option->get_group() == kCommonGroup ? outline.common : outline.entries).push_back(entry);
  }
  for (const CLI::App* child : app.get_subcommands({})) outline.commands.push_back(outline_of(*child));
  return outline;
}

CLI::App& chosen_command(CLI::App& app) {
  return app.get_subcommands().empty() ? app : *app.get_subcommands().front();
}

/// Throws for the first unrecognised argument, and suggests the nearest valid one.
void refuse_extras(CLI::App& app) {
  CLI::App& command = chosen_command(app);
  for (const std::string& word : app.remaining(true)) {
    if (word == "--") continue;
    std::vector<std::string> known;
    if (word.starts_with('-')) {
      for (const CLI::Option* option : command.get_options()) {
        for (const std::string& name : option->get_lnames()) known.push_back(name);
      }
    } else {
      for (const CLI::App* child : command.get_subcommands({})) known.push_back(child->get_name());
    }
    if (known.empty()) throw UsageError("unexpected argument '{}'; see --help", word);
    const std::string bare = word.substr(std::min(word.find_first_not_of('-'), word.size()));
    const std::string nearest = nearest_word(bare.substr(0, bare.find('=')), known);
    throw UsageError("unknown {} '{}'; {}", bare == word ? "command" : "option", word,
                     nearest.empty()
                         ? "see --help"
                         : fmt::format("did you mean '{}{}'?", bare == word ? "" : "--", nearest));
  }
}

ExitStatus parse_and_run(const Tool& tool, int argc, char** argv) {
  CLI::App app(tool.summary, tool.name);
  app.allow_extras();
  app.require_subcommand(0, 1);
  tool.define(Command(&app));
  add_common_options(app, tool.name);
  for (CLI::App* child : app.get_subcommands({})) add_common_options(*child, tool.name);
  std::string document;
  Command(&app)
      .option("--generate", document, "Print the man page, or the completion script")
      .choices({"man", "bash"});
  app.get_option("--generate")->group(kCommonGroup)->trigger_on_parse();
  const auto generate = [&] {
    output::write((document == "man" ? man_page : bash_completion)(outline_of(app)));
    return ExitStatus::done;
  };
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::string help = app.help();
    output::line("{}\n\nExamples:\n  {}", help.erase(help.find_last_not_of('\n') + 1),
                 fmt::join(invocation().examples[&chosen_command(app)], "\n  "));
    return ExitStatus::done;
  } catch (const CLI::CallForVersion& request) {
    output::line("{}", request.what());
    return ExitStatus::done;
  } catch (const CLI::ParseError& error) {
    if (!document.empty()) return generate();  // which needs no other argument
    refuse_extras(app);                        // a mistyped option is the likelier cause of a missing one
    throw UsageError("{}; see --help", error.what());
  }
  refuse_extras(app);
  if (!document.empty()) return generate();

  const auto action = invocation().actions.find(&chosen_command(app));
  if (action == invocation().actions.end()) throw UsageError("a command is needed; see --help");
  console::set_quiet(invocation().quiet);
  if (invocation().threads) set_thread_count(static_cast<int>(*invocation().threads));
  for (const auto& check : invocation().checks[action->first]) check();
  return action->second();
}

ExitStatus report_failure(ExitStatus status, std::string_view message) {
  try {
    output::flush();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first failure is the one to report
  }
  console::print(console::Level::error, message);
  return status;
}

ExitStatus run_guarded(const Tool& tool, int argc, char** argv) {
  ExitStatus status = ExitStatus::done;
  try {
    status = parse_and_run(tool, argc, argv);
    output::flush();
    return status;
  } catch (const output::PipeClosed&) {
    return status;
  } catch (const std::exception& exception) {
    const Error error = as_error(exception);
    return report_failure(error.status(), error.what());
  }
}

}  // namespace

Option Option::required() {
  option_->required();
  return *this;
}

Option Option::choices(const std::vector<std::string>& names) {
  // A validator's description would follow the value's name in --help after a colon, even with no name.
  option_->check(CLI::IsMember(names).description(""));
  return value_name(fmt::format("{{{}}}", fmt::join(names, ",")));
}

Option Option::range(double least, double most) {
  option_->check([=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    const bool is_number = text.find_first_of("0123456789") != std::string::npos;  // if not, assign() says so
    const bool outside = is_number && (value < least || value > most);
    return outside ? fmt::format("{} is not between {} and {}", text, least, most) : "";
  });
  return *this;
}

Option Option::value_name(const std::string& name) {
  option_->type_name(name);
  return *this;
}

Option Option::show_default() {
  option_->capture_default_str();
  return *this;
}

Option Option::excludes(Option other) {
  option_->excludes(other.option_);
  return *this;
}

Command Command::subcommand(const std::string& name, const std::string& summary) {
  return Command(app_->add_subcommand(name, summary));
}

template <class Target>
Option Command::option(const std::string& names, Target& target, const std::string& help) {
  const bool positional = !names.starts_with('-');
  if constexpr (std::is_same_v<Target, std::vector<std::string>>) {
    // Not CLI11's vector option, which would read the value "[a,b]" as a list.
    CLI::Option* option = app_->add_option(
        names,
        [&target](const CLI::results_t& values) {
          target = values;
          return true;
        },
        help);
    option->expected(1, positional ? CLI::detail::expected_max_vector_size : 1)->allow_extra_args(positional);
    return Option(option->take_all()->type_name(positional ? "" : "TEXT"));
  } else {
    const std::string shown = names.substr(names.rfind(',') + 1);
    CLI::Option* option = app_->add_option_function<std::string>(
        names, [&target, shown](const std::string& text) { assign(target, text, shown); }, help);
    if constexpr (std::is_arithmetic_v<Target> || std::is_same_v<Target, std::string>) {
      option->default_function([&target] { return fmt::format("{}", target); });
    }
    if (!positional) option->take_last();  // so that a script can override an option that it was handed
    return Option(option->type_name(positional ? "" : kIsText<Target> ? "TEXT" : "N"));
  }
}

template Option Command::option(const std::string&, std::string&, const std::string&);
template Option Command::option(const std::string&, int64_t&, const std::string&);
template Option Command::option(const std::string&, uint64_t&, const std::string&);
template Option Command::option(const std::string&, double&, const std::string&);
template Option Command::option(const std::string&, std::optional<std::string>&, const std::string&);
template Option Command::option(const std::string&, std::optional<int64_t>&, const std::string&);
template Option Command::option(const std::string&, std::optional<uint64_t>&, const std::string&);
template Option Command::option(const std::string&, std::optional<double>&, const std::string&);
template Option Command::option(const std::string&, std::vector<std::string>&, const std::string&);

Option Command::flag(const std::string& names, bool& target, const std::string& help) {
  return Option(app_->add_flag(names, target, help));
}

void Command::refuse(const std::vector<std::string>& names, const std::string& reason) const {
  for (const std::string& name : names) {
    if (app_->get_option(name)->count() > 0) throw UsageError("{}: {}; drop it", name, reason);
  }
}

void Command::refuse_all_but(const std::vector<std::string>& names, const std::string& reason) const {
  for (const CLI::Option* option : app_->get_options()) {
    if (option->get_positional() || option->get_group() == kCommonGroup || option->check_lname("force"))
      continue;
    if (const std::string name = "--" + option->get_lnames().front(); std::ranges::count(names, name) == 0)
      refuse({name}, reason);
  }
}

void Command::replace_help(const std::string& name, const std::string& help) {
  app_->get_option(name)->description(help);
}

std::vector<std::string> Command::option_names() const {
  std::vector<std::string> names;
  for (const CLI::Option* option : app_->get_options()) {
    if (!option->get_lnames().empty()) names.push_back("--" + option->get_lnames().front());
  }
  return names;
}

void Command::examples(const std::vector<std::string>& lines) {
  invocation().examples[app_] = lines;
}

std::optional<std::string> Command::value_of(const std::string& name) const {
  const CLI::results_t& values = app_->get_option(name)->results();
  return values.empty() ? std::nullopt : std::optional(values.back());
}

std::vector<std::string> Command::positionals() const {
  std::vector<std::string> values;
  for (const CLI::Option* option : app_->get_options()) {
    if (option->get_positional())
      values.insert(values.end(), option->results().begin(), option->results().end());
  }
  return values;
}

void Command::before_run(std::function<void()> check) {
  invocation().checks[app_].push_back(std::move(check));
}

void Command::on_run(std::function<ExitStatus()> action) {
  invocation().actions[app_] = std::move(action);
}

int run_tool(const Tool& tool, int argc, char** argv) {
  // A closed pipe or a file size limit then fails the write, which can be reported and cleaned up after.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  fit_allocator_to_ulimit();
  console::set_program_name(tool.name);
  invocation().words.assign(argv, argv + argc);
  return static_cast<int>(run_guarded(tool, argc, argv));
}

const std::vector<std::string>& command_line() {
  return invocation().words;
}

}  // namespace dew
