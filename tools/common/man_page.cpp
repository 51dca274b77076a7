#include <fmt/ranges.h>

#include "base/version.h"
#include "common/outline.h"

namespace dew {
namespace {

constexpr auto kEnding = R"(.SH EXIT STATUS
.TP
.B 0
Done.
.TP
.B 1
Bad data, or a failed read or write.
.TP
.B 2
Wrong usage or config.
.TP
.B 3
\fBdew\-ckpt diff\fR found a difference.
.TP
.B 75
Stopped early with the state saved. The same command continues.
.SH SEE ALSO
.BR dew\-tokenize (1),
.BR dew\-window (1),
.BR dew\-train (1),
.BR dew\-sample (1),
.BR dew\-ckpt (1)
.PP
The manual is installed in \fIshare/doc/dew\fR.
)";

std::string roff(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char letter : text) {
    switch (letter) {
      case '\\': escaped += "\\e"; break;
      case '-': escaped += "\\-"; break;
      case '\'': escaped += "\\(aq"; break;
      default: escaped += letter;
    }
  }
  return escaped;
}

std::string synopsis(const std::string& words, const Outline& command) {
  std::string line = fmt::format("\\fB{}\\fR", roff(words));
  for (const Outline::Entry& entry : command.entries) {
    if (!entry.is_positional()) continue;
    const std::string name =
        fmt::format("\\fI{}\\fR{}", roff(entry.names.front()), entry.repeats ? "..." : "");
    line += entry.is_required ? " " + name : " [" + name + "]";
  }
  for (const Outline::Entry& entry : command.entries) {
    if (entry.is_required && !entry.is_positional())
      line += fmt::format(" \\fB{}\\fR \\fI{}\\fR", roff(entry.names.front()), roff(entry.value));
  }
  return line + " [\\fIOPTION\\fR]...\n.br\n";
}

std::string listed(const std::vector<Outline::Entry>& entries) {
  std::string text;
  for (const Outline::Entry& entry : entries) {
    text += fmt::format(".TP\n\\fB{}\\fR{}\n{}\n", roff(fmt::format("{}", fmt::join(entry.names, ", "))),
                        entry.value.empty() ? "" : " \\fI" + roff(entry.value) + "\\fR", roff(entry.help));
  }
  return text;
}

std::string shown_examples(const std::vector<std::string>& lines) {
  std::string text = ".PP\n.EX\n";
  for (const std::string& line : lines) text += roff(line) + "\n";
  return text + ".EE\n";
}

}  // namespace

std::string man_page(const Outline& tool) {
  std::string page =
      fmt::format(".TH {0} 1 \"\" \"dew {1}\"\n.ad l\n.nh\n.SH NAME\n{0} \\- {2}\n.SH SYNOPSIS\n",
                  roff(tool.name), version(), roff(tool.summary));
  if (tool.commands.empty()) page += synopsis(tool.name, tool) + ".SH OPTIONS\n" + listed(tool.entries);
  for (const Outline& command : tool.commands) page += synopsis(tool.name + " " + command.name, command);
  if (!tool.commands.empty()) page += ".SH COMMANDS\n";
  for (const Outline& command : tool.commands) {
    page += fmt::format(".SS {}\n{}.\n{}{}", roff(command.name), roff(command.summary),
                        listed(command.entries), shown_examples(command.examples));
  }
  return page + ".SH COMMON OPTIONS\n" + listed(tool.common) + ".SH EXAMPLES\n" +
         shown_examples(tool.examples) + kEnding;
}

}  // namespace dew
