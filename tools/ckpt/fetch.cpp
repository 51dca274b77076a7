#include "hub/fetch.h"

#include <memory>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/counted.h"
#include "base/units.h"
#include "ckpt/commands.h"
#include "ckpt/retries_option.h"
#include "io/file/output.h"
#include "io/json/json.h"

namespace dew {
namespace {

struct FetchArguments {
  hub::FetchOptions options;
  bool json = false;
};

ExitStatus fetch_model(const FetchArguments& arguments) {
  const hub::FetchOptions& options = arguments.options;
  const hub::Fetched fetched = hub::fetch(options);
  int64_t bytes = 0;
  Json names = Json::array();
  for (const hub::RemoteFile& file : fetched.files) {
    bytes += file.size;
    names.push_back(file.name);
  }
  console::note("{} holds {} at commit {}: {}, {}; downloaded {}", options.folder, options.repository,
                fetched.commit.substr(0, 12), counted(std::ssize(fetched.files), "file"), format_bytes(bytes),
                fetched.downloaded_bytes > 0 ? format_bytes(fetched.downloaded_bytes) : "nothing");
  const Json result = {{"model", fetched.model.string()},
                       {"repository", options.repository},
                       {"commit", fetched.commit},
                       {"files", names},
                       {"bytes", bytes},
                       {"downloaded_bytes", fetched.downloaded_bytes}};
  output::line("{}", arguments.json ? to_line(result) : fetched.model.string());
  return ExitStatus::done;
}

}  // namespace

void add_fetch_command(Command tool) {
  const auto arguments = std::make_shared<FetchArguments>();
  hub::FetchOptions& options = arguments->options;
  Command command =
      tool.subcommand("fetch", "Download a model from the Hugging Face hub, and print its path");
  command
      .option("REPOSITORY", options.repository,
              "OWNER/NAME. Set HF_TOKEN for a gated or private one, and HF_ENDPOINT for a mirror")
      .required();
  command.option("-o,--output", options.folder, "The folder to write. The same command resumes or updates it")
      .value_name("DIR")
      .required();
  command.option("--revision", options.revision, "A branch, tag or commit").value_name("R").show_default();
  command.option("--file", options.gguf, "Which GGUF model: its file's name, or its type, such as q4_k_m")
      .value_name("NAME");
  add_retries_option(command, options.retries);
  command.flag("--json", arguments->json, "Print an object with the path, the commit and the files");
  command.examples({"dew-ckpt fetch HuggingFaceTB/SmolLM2-135M-Instruct -o smol",
                    "dew-ckpt fetch HuggingFaceTB/SmolLM2-1.7B-Instruct-GGUF --file q4_k_m -o smol-gguf"});
  command.on_run([arguments] { return fetch_model(*arguments); });
}

}  // namespace dew
