#include <fmt/ranges.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "base/console.h"
#include "base/function_ref.h"
#include "base/printable.h"
#include "base/units.h"
#include "chat/chat_template.h"
#include "checkpoint/checkpoint.h"
#include "ckpt/commands.h"
#include "common/model_argument.h"
#include "interop/adapter.h"
#include "interop/model_folder.h"
#include "io/file/output.h"
#include "io/json/json.h"

namespace dew {
namespace {

using Rows = std::vector<std::vector<std::string>>;

struct InfoArguments {
  std::string model;
  std::string base;
  bool tensors = false;
  bool json = false;
};

struct ListingArguments {
  std::vector<std::string> models;
  std::string base;
  bool json = false;
};

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

std::string tokens_text(const CheckpointInfo& info) {
  const std::optional<int64_t> tokens = info.tokens();
  return tokens ? format_count(static_cast<double>(*tokens)) : "-";
}

std::string loss_text(const CheckpointInfo& info) {
  const std::optional<double> loss = info.validation_loss();
  return loss ? fmt::format("{:.4f}", *loss) : "-";
}

std::string contents_text(const Checkpoint& checkpoint) {
  return fmt::format("{}{}", checkpoint.info().base ? "adapter" : "weights",
                     checkpoint.has_optimizer_state() ? ", optimiser" : "");
}

Json summary(const Checkpoint& checkpoint) {
  const CheckpointInfo& info = checkpoint.info();
  const Json base = info.base ? Json{{"path", info.base->path}, {"hash", info.base->hash}} : Json();
  return {{"path", checkpoint.path().string()},    {"step", info.step},
          {"tokens", or_null(info.tokens())},      {"validation_loss", or_null(info.validation_loss())},
          {"parameters", checkpoint.parameters()}, {"optimizer_state", checkpoint.has_optimizer_state()},
          {"bytes", checkpoint.file_bytes()},      {"base", base}};
}

Json config_of(const Checkpoint& checkpoint) {
  return parse_json(checkpoint.info().config, checkpoint.path().string());
}

void print_info_json(const Checkpoint& checkpoint, bool with_tensors) {
  const Codec& codec = checkpoint.info().codec;
  Json report = summary(checkpoint);
  report[codec.terms().noun] = codec.identity();
  report["config"] = config_of(checkpoint);
  if (with_tensors) {
    Json& tensors = report["tensors"] = Json::array();
    for (const TensorEntry& tensor : checkpoint.tensors()) {
      tensors.push_back({{"name", tensor.name}, {"shape", tensor.shape}});
    }
  }
  output::line("{}", to_line(report));
}

void print_info(const Checkpoint& checkpoint) {
  const CheckpointInfo& info = checkpoint.info();
  const int64_t parameters = checkpoint.parameters();
  Rows rows = {
      {"file", checkpoint.path().string()},
      {"holds", fmt::format("{} ({})", contents_text(checkpoint), format_bytes(checkpoint.file_bytes()))},
      {"parameters", fmt::format("{} ({})", parameters, format_count(static_cast<double>(parameters)))},
      {"step", std::to_string(info.step)},
      {"tokens", tokens_text(info)},
      {"validation loss", loss_text(info)},
      {info.codec.terms().noun, info.codec.summary()}};
  if (const std::optional<ChatTemplate> chat = stored_chat_template(info.config, checkpoint.path())) {
    for (const auto& [label, value] : chat->describe()) rows.push_back({label, value});
  }
  if (info.base) {
    rows.push_back({"base", info.base->path});
    rows.push_back({"base hash", info.base->hash});
  }
  const Json::json_pointer lora("/train/lora");
  if (const Json config = config_of(checkpoint); config.contains(lora))
    rows.push_back({"train.lora", to_line(config[lora])});
  const Json model = config_of(checkpoint).value("model", Json::object());
  for (const auto& item : model.items()) {
    const Json& value = item.value();
    rows.push_back({"model." + item.key(), value.is_string() ? value.get<std::string>() : to_line(value)});
  }
  output::table(rows);
}

void print_tensors(const Checkpoint& checkpoint) {
  Rows rows = {{"tensor", "shape", "size"}};
  for (const TensorEntry& tensor : checkpoint.tensors()) {
    rows.push_back({tensor.name, fmt::format("{}", tensor.shape), format_bytes(tensor.bytes)});
  }
  output::line("");
  output::table(rows);
}

ExitStatus info(const InfoArguments& arguments) {
  const Checkpoint checkpoint = open_model(arguments.model, arguments.base);
  if (arguments.json) {
    print_info_json(checkpoint, arguments.tensors);
  } else {
    print_info(checkpoint);
    if (arguments.tensors) print_tensors(checkpoint);
  }
  return ExitStatus::done;
}

/// A damaged checkpoint is reported, and the others are still visited.
ExitStatus for_each_checkpoint(const ListingArguments& arguments,
                               FunctionRef<void(const Checkpoint&)> visit) {
  std::vector<Path> paths;
  for (const std::string& model : arguments.models) {
    for (const Path& path : find_any_models(model)) paths.push_back(path);
  }
  ExitStatus status = ExitStatus::done;
  for (const Path& path : paths) {
    std::optional<std::string> failure;
    try {
      visit(open_model_at(path, arguments.base));
    } catch (const DataError& error) {
      failure = error.what();
    }
    if (failure) {
      status = ExitStatus::bad_data;
      console::print(console::Level::error, *failure);
    }
    if (failure && arguments.json) {
      output::line("{}", to_line({{"path", path.string()}, {"ok", false}, {"error", *failure}}));
    }
    output::flush();
  }
  return status;
}

ExitStatus list(const ListingArguments& arguments) {
  Rows rows = {{"step", "tokens", "validation loss", "holds", "size", "file"}};
  const ExitStatus status = for_each_checkpoint(arguments, [&](const Checkpoint& checkpoint) {
    if (arguments.json) {
      output::line("{}", to_line(summary(checkpoint)));
      return;
    }
    const CheckpointInfo& info = checkpoint.info();
    rows.push_back({std::to_string(info.step), tokens_text(info), loss_text(info), contents_text(checkpoint),
                    format_bytes(checkpoint.file_bytes()), checkpoint.path().string()});
  });
  if (rows.size() > 1) output::table(rows);
  return status;
}

/// An adapter may be stored apart from its base, so a missing base is only a warning.
void verify_base(const Checkpoint& checkpoint, const std::string& given, std::set<std::string>& seen) {
  const std::optional<BaseModel>& base = checkpoint.info().base;
  if (!base) return;
  const std::string place = given.empty() ? default_base_place(checkpoint) : given;
  if (seen.contains(base->hash + place)) return;
  std::error_code ignored;
  if (given.empty() && !std::filesystem::exists(place, ignored)) {
    console::warn("{}: its base is not at {}, so is not checked; --base gives its place",
                  checkpoint.path().string(), printable(place));
  } else {
    open_base_of(checkpoint, given);
  }
  seen.insert(base->hash + place);
}

ExitStatus verify(const ListingArguments& arguments) {
  std::set<std::string> bases;
  return for_each_checkpoint(arguments, [&](const Checkpoint& checkpoint) {
    checkpoint.verify();
    verify_base(checkpoint, arguments.base, bases);
    const std::string path = checkpoint.path().string();
    const bool has_checksums = checkpoint.has_checksums() || has_weights_hash(path);
    if (!has_checksums) {
      console::warn("{}: has no {}checksums, so a changed value cannot be noticed", path,
                    is_foreign_model(path) ? "" : "zstd ");
    }
    if (arguments.json) {
      output::line("{}", to_line({{"path", path},
                                  {"ok", true},
                                  {"checksums", has_checksums},
                                  {"bytes", checkpoint.file_bytes()}}));
    } else {
      output::line("{}: ok, {} checked", path, format_bytes(checkpoint.file_bytes()));
    }
  });
}

std::shared_ptr<ListingArguments> add_listing_arguments(Command command) {
  auto arguments = std::make_shared<ListingArguments>();
  command.option("MODEL", arguments->models, "Checkpoints, or run folders for all of theirs").required();
  command.flag("--json", arguments->json, "Print JSON, one object per checkpoint");
  return arguments;
}

}  // namespace

void add_info_command(Command tool) {
  Command command = tool.subcommand("info", "Print a model's size, progress, tokenizer and settings");
  auto arguments = std::make_shared<InfoArguments>();
  command.option("MODEL", arguments->model, kModelHelp).required();
  add_peft_base_option(command, arguments->base);
  command.flag("--tensors", arguments->tensors, "Also list every tensor");
  command.flag("--json", arguments->json, "Print one JSON object, with the whole training config");
  command.examples({"dew-ckpt info run", "dew-ckpt info run:best --tensors",
                    "dew-ckpt info run --json | jq .config > config.json"});
  command.on_run([arguments] { return info(*arguments); });
}

void add_list_command(Command tool) {
  Command command = tool.subcommand("list", "List the checkpoints of a run");
  const auto arguments = add_listing_arguments(command);
  add_peft_base_option(command, arguments->base);
  command.examples({"dew-ckpt list run", "dew-ckpt list run --json | jq .validation_loss"});
  command.on_run([arguments] { return list(*arguments); });
}

void add_verify_command(Command tool) {
  Command command = tool.subcommand("verify", "Read whole checkpoints and test their checksums and values");
  const auto arguments = add_listing_arguments(command);
  add_base_option(command, arguments->base);
  command.examples({"dew-ckpt verify run", "dew-ckpt verify run:latest model.safetensors.zst"});
  command.on_run([arguments] { return verify(*arguments); });
}

}  // namespace dew
