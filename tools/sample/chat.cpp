#include <memory>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/console.h"
#include "common/conversation_options.h"
#include "common/template_option.h"
#include "infer/batch/training_record.h"
#include "infer/generate/chat_session.h"
#include "io/documents/json_records.h"
#include "io/file/output.h"
#include "sample/chat_terminal.h"
#include "sample/commands.h"
#include "sample/completion_printer.h"
#include "sample/model_arguments.h"
#include "sample/request_file.h"
#include "sample/request_options.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

constexpr const char* kChatKeys =
    "Ctrl-C stops a reply and Ctrl-D ends. A \\ at the end of a line continues it.\n"
    "/undo forgets the last turn, /clear all of them, and /exit ends.";

struct ChatArguments {
  ModelArguments model;
  TemplateArguments chat_template;
  std::optional<std::string> system;
  std::optional<std::string> messages;
  ConversationArguments conversations;
  RequestOptions request;
  GeneratorLimits limits;
  bool appends = false;
  bool json = false;
  bool shows_prompt = false;
  bool stats = false;

  bool prints_json() const { return json || shows_prompt; }
};

/// One conversation, printed as it is written.
class ChatLoop {
 public:
  ChatLoop(LanguageModel& model, ChatRequests& requests, const RequestSettings& flags,
           const ChatArguments& arguments)
      : requests_(requests),
        session_(requests, flags),
        generator_(model, {.sequences = 1, .cache_tokens = arguments.limits.cache_tokens}),
        printer_(model.tokenizer, arguments.prints_json(), requests.encoder().features()),
        context_(model.config.context),
        json_(arguments.prints_json()),
        shows_prompt_(arguments.shows_prompt) {}

  void with_terminal() {
    ChatTerminal terminal;
    console::note("{}", kChatKeys);
    while (const std::optional<std::string> message = terminal.read_message()) {
      const std::string_view word = without_outer_space(*message);
      if (word == "/exit" || word == "/quit") return;
      if (run_command(word)) continue;
      if (const std::optional<Request> request = try_to_ask(*message)) reply(*request);
      fmt::print(stderr, "\n");
    }
  }

  /// Each line that is not blank is a message.
  void with_piped_lines() {
    JsonRecords lines("-", kMaxPromptBytes);
    while (std::optional<Record> line = lines.next()) {
      if (line->text.ends_with('\r')) line->text.pop_back();
      Request request;
      try {
        if (!line->fault.empty()) throw DataError("{}", line->fault);
        request = ask(line->text);
      } catch (const DataError& error) {
        throw DataError("{}: {}", line->place, error.what());
      }
      reply(request);
    }
  }

  GeneratorStats stats() const { return generator_.stats(); }

 private:
  /// Returns false if `message` is not a command.
  bool run_command(std::string_view message) {
    if (message == "/clear") {
      session_.clear();
      console::note("The conversation starts afresh.");
    } else if (message == "/undo") {
      console::note("{}", session_.undo() ? "The last turn is forgotten." : "There is no turn to forget.");
    } else if (message == "/help") {
      fmt::print(stderr, "{}\n", kChatKeys);
    } else {
      return false;
    }
    return true;
  }

  Request ask(const std::string& message) {
    Request request = session_.ask(message);
    request.shows_prompt = shows_prompt_;
    generator_.submit(request, "the conversation");
    if (const int64_t turns = request.dropped_messages / 2; turns > 0) {
      console::note("The context is full, so the oldest {} forgotten.",
                    turns == 1 ? "turn is" : fmt::format("{} turns are", turns));
    }
    return request;
  }

  /// A message that is too long must not end the conversation.
  std::optional<Request> try_to_ask(const std::string& message) {
    try {
      return ask(message);
    } catch (const DataError& error) {
      console::print(console::Level::error, error.what());
      return std::nullopt;
    }
  }

  void reply(const Request& request) {
    Completion written;  // as far as it has come
    bool is_whole = false;
    const auto on_text = [&](std::string_view piece) {
      written.text += piece;
      printer_.print_text(piece);
    };
    const auto on_completion = [&](const Completion& completion) {
      written = completion;
      is_whole = true;
    };
    while (!is_whole && !ChatTerminal::take_interrupt()) {
      generator_.step({on_text, on_completion});
      output::flush();
    }
    generator_.cancel();
    const ChatMessage message = requests_.reply_of(request, written);
    if (is_whole || !written.text.empty()) session_.record(requests_.for_template(message, written));
    if (json_ && is_whole) {
      printer_.print({}, request, written, &message);
    } else if (!json_ && !written.text.ends_with('\n')) {
      output::write("\n");
    }
    output::flush();
    if (!is_whole || written.finish_reason == FinishReason::stop) return;
    if (request.constraint) return warn_of_cut_samples(1, 1);
    if (json_) return;
    const bool is_full = written.prompt_tokens + std::ssize(written.ids) > context_;
    console::note("The reply is cut at {} tokens{}.", written.ids.size(),
                  is_full ? ", as the context is full" : "; --max-new-tokens allows more");
  }

  const ChatRequests& requests_;
  ChatSession session_;
  Generator generator_;
  CompletionPrinter printer_;
  int64_t context_;
  bool json_;
  bool shows_prompt_;
};

void answer_conversations(RequestFile& lines, LanguageModel& model, ChatRequests& requests,
                          const RequestSettings& flags, const ChatArguments& arguments) {
  const ConversationOptions options = arguments.conversations.options();
  const CompletionPrinter printer(model.tokenizer, /*json=*/true, requests.encoder().features());
  int64_t cut_replies = 0;
  const auto read = [&](const Record& line, const Json& record) {
    const ChatLine asked = requests.read(record, line.place, flags, options, line.is_text_row);
    Request made = arguments.appends ? requests.make_whole(asked) : requests.make(asked);
    made.shows_prompt = arguments.shows_prompt;
    const auto print = [&, line, record, asked](const Request& request, const Completion& completion) {
      const ChatMessage reply = requests.reply_of(request, completion, asked.prompt.inputs, asked.tool_use);
      if (!arguments.appends)
        return printer.print(Origin::of(line, record, asked.copied), request, completion, &reply);
      const bool is_cut = completion.finish_reason == FinishReason::length;
      cut_replies += is_cut ? 1 : 0;
      output::line("{}", training_record({record, asked, options, line.is_text_row}, requests.encoder(),
                                         requests.for_template(reply, completion), is_cut));
    };
    return LineJob{{std::move(made)}, print};
  };
  const auto finish = [&] {
    requests.ignored_keys().report();
    if (cut_replies == 0) return;
    console::warn(
        R"(the length limit cut {} of the replies, so they have "weight": 0 and will not be learnt)",
        cut_replies);
  };
  const char* prompt_option = arguments.shows_prompt ? "--show-prompt" : "";
  answer_lines(lines, model,
               {.read = read,
                .finish = finish,
                .chat = [&]() -> ChatRequests& { return requests; },
                .flags = flags,
                .option_against_batch = arguments.appends ? "--append" : prompt_option,
                .has_error_records = !arguments.appends,
                .limits = arguments.limits,
                .stats = arguments.stats});
}

ExitStatus chat(const ChatArguments& arguments) {
  const RequestSettings flags = arguments.request.settings();
  const ConversationArguments& reading = arguments.conversations;
  std::optional<RequestFile> lines;
  if (arguments.messages) {
    lines.emplace(reading.input({*arguments.messages}), reading.table(),
                  reading.format().value_or("jsonl") == "jsonl");
  }
  OpenModel open(arguments.model);
  make_request(open.model, {0}, flags);  // checks the flags, so that no message is blamed for them
  const ChatTemplate chat_template = arguments.chat_template.choose(arguments.model.model);
  ChatRequests requests(open.model, chat_template, arguments.system);
  if (lines) {
    answer_conversations(*lines, open.model, requests, flags, arguments);
    return ExitStatus::done;
  }
  ChatLoop loop(open.model, requests, flags, arguments);
  ChatTerminal::is_on_stdin() ? loop.with_terminal() : loop.with_piped_lines();
  if (arguments.stats) print_stats(loop.stats(), arguments.prints_json());
  return ExitStatus::done;
}

}  // namespace

void add_chat_command(Command tool) {
  Command command = tool.subcommand("chat", "Talk to a model, or have it answer a file of conversations");
  auto arguments = std::make_shared<ChatArguments>();
  arguments->model.generates = true;
  arguments->model.add_to(command);
  command.option("--system", arguments->system,
                 "The system message, or '' for none (default: the template's)");
  arguments->chat_template.add_to(command);
  command
      .option(
          "--messages", arguments->messages,
          "Conversations to answer, in any form that dew-window chat reads, or an OpenAI batch; '-' is stdin")
      .value_name("FILE");
  const Option append = command.flag("--append", arguments->appends,
                                     "Print each conversation with its reply, as data for dew-window chat");
  arguments->conversations.add_to(command);
  arguments->request.add_to(command);
  add_limit_options(command, arguments->limits);
  command.flag("--json", arguments->json, "Print JSON, one object per reply, as --messages always does");
  command
      .flag("--show-prompt", arguments->shows_prompt,
            "Print JSON, with the text and ids that the model is given")
      .excludes(append);
  command.flag("--stats", arguments->stats, "End with the prefill and decode rates, on stderr");
  command.examples({"dew-sample chat run --system \"Answer in one line.\" --temperature 0.7",
                    "echo \"What is dew?\" | dew-sample chat run --greedy",
                    "dew-sample chat run --messages questions.jsonl > answers.jsonl",
                    "dew-sample chat teacher --messages questions.jsonl --append > talks.jsonl"});
  command.on_run([arguments, command] {
    if (!arguments->messages) {
      command.refuse({"--append", "--prompt-field", "--response-field", "--ignore-field", "--reasoning",
                      "--input-format"},
                     "is for --messages");
    }
    return chat(*arguments);
  });
}

}  // namespace dew
