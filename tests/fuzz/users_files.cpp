// Targets for what users write or bring.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/units.h"
#include "chat/chat_encoder.h"
#include "chat/conversation.h"
#include "chat/preference.h"
#include "data/mixture.h"
#include "fuzz/targets.h"
#include "io/documents/documents.h"
#include "io/documents/record_reader.h"
#include "io/image/image_reader.h"
#include "io/json/json.h"
#include "support/paths.h"
#include "tokenizer/corpus_encoder.h"
#include "train/config/config.h"
#include "train/config/config_file.h"

namespace dew::test {
namespace {

/// Removes the first line from `text`, and returns it.
std::string take_line(std::string_view& text) {
  std::string line(text.substr(0, text.find('\n')));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

/// Nothing where the input expands to too much.
std::optional<DocumentChunk> read_documents(const InputOptions& options, size_t chunk_bytes) {
  DocumentReader reader(options);
  DocumentChunk all;
  for (DocumentChunk chunk; reader.read(chunk, chunk_bytes);) {
    for (const size_t end : chunk.ends) all.ends.push_back(all.text.size() + end);
    all.text += chunk.text;
    if (all.text.size() + all.ends.size() > kMaxFuzzContent / 16) return std::nullopt;
  }
  return all;
}

void read_in_two_sizes(const InputOptions& options) {
  const std::optional<DocumentChunk> large = read_documents(options, 1 << 12);
  if (!large) return;
  expect(large->text.size() == (large->ends.empty() ? 0 : large->ends.back()), "every document ends");
  const std::optional<DocumentChunk> small = read_documents(options, 13);
  expect(small && small->text == large->text && small->ends == large->ends, "chunk sizes change nothing");
}

/// Keeps a config from naming files outside the scratch folder.
bool extends_elsewhere(std::string_view config) {
  const Json root = parse_json(config, "config");
  return root.contains("extends") && to_line(root["extends"]).find('/') != std::string::npos;
}

}  // namespace

void fuzz_json(const Scratch& /*scratch*/, std::string_view input) {
  const std::string line = to_line(parse_json(input, "input"));
  expect(line == to_line(Json::parse(input, nullptr, true, /*ignore_comments=*/true)),
         "the library builds the same");
}

/// Lines that start with "--set " come before the file.
void fuzz_config(const Scratch& scratch, std::string_view input) {
  constexpr std::string_view kSet = "--set ";
  std::vector<std::string> overrides;
  while (input.starts_with(kSet)) overrides.push_back(take_line(input).substr(kSet.size()));
  if (extends_elsewhere(input)) return;
  if (!scratch.has("base.json")) scratch.write("base.json", R"({"train": {"epochs": 2}})");
  const Json given = with_overrides(load_config(scratch.write("config.json", input)), overrides);
  static const Mixture data({source_path("tests/data/dataset-v1").string()});
  const TrainConfig config = read_train_config(given, "config", data);
  try {
    expect(*read_train_config(*config.resolved, "resolved", data).resolved == *config.resolved,
           "a resolved config resolves to itself");
  } catch (const Error& error) {
    throw InternalError("a resolved config is refused: {}", error.what());
  }
}

void fuzz_duration(const Scratch& /*scratch*/, std::string_view input) {
  const std::optional<double> seconds = parse_duration(input);
  if (!seconds) throw UsageError("not a duration");
  expect(*seconds >= 0 && std::isfinite(*seconds), "a duration is finite and not negative");
}

namespace {

void exercise_tokenizer(const Scratch& scratch, const Tokenizer& tokenizer) {
  const std::string text =
      "It's the 12th theme,\n\n  caf\xc3\xa9 <eos> the \xe2\x96\x81tail <eos>then at the very end";
  const std::vector<TokenId> ids = tokenizer.encode(text, /*allow_special=*/true);
  tokenizer.decode(ids, /*keep_special=*/true);
  DocumentReader documents({.paths = {scratch.write("text", text)}, .format = InputFormat::raw});
  std::vector<TokenId> streamed;
  encode_corpus(
      tokenizer, documents, {.allow_special = true, .block_bytes = 1},
      [&](const EncodedPart& part) { streamed.insert(streamed.end(), part.ids.begin(), part.ids.end()); });
  expect(streamed == ids, "a text has the same ids in blocks as whole");
  try {
    const Tokenizer stored = Tokenizer::parse(tokenizer.serialize(), "stored", tokenizer.marker_names());
    expect(stored.fingerprint() == tokenizer.fingerprint() && stored.encode(text, true) == ids,
           "a tokenizer survives being stored");
  } catch (const Error& error) {
    throw InternalError("a stored tokenizer is refused: {}", error.what());
  }
}

}  // namespace

void fuzz_tokenizer(const Scratch& scratch, std::string_view input) {
  exercise_tokenizer(scratch, Tokenizer::load(scratch.write("tokenizer.json", input)));
}

void fuzz_vocab_txt(const Scratch& scratch, std::string_view input) {
  exercise_tokenizer(scratch, Tokenizer::load(scratch.write("vocab.txt", input)));
}

void fuzz_jinja(const Scratch& /*scratch*/, std::string_view input) {
  static const Tokenizer tokenizer = Tokenizer::load(source_path("tests/data/bytebpe/tokenizer.json"));
  const ChatTemplate chat = ChatTemplate::from_jinja({{"default", std::string(input)}});
  expect(ChatTemplate::parse(chat.serialize(), "stored") == chat, "a template survives being stored");
  ChatEncoder encoder(chat, tokenizer, "the tokenizer");
  const ChatMessage reply{ChatRole::assistant, "\nSo.", encoder.features().reasoning ? "Hm." : ""};
  std::vector<ChatMessage> messages;
  for (int turn = 0; turn < 10; ++turn)
    messages.insert(messages.end(), {{ChatRole::user, "Why <eos>?"}, reply});
  for (const ChatExample& example : encoder.examples(messages)) {
    expect(example.weights.size() == example.ids.size() && std::ranges::is_sorted(example.reply_ends),
           "an example has a weight for each id, and its replies in order");
  }
  encoder.prompt_near(messages, {}, 20, INT64_MAX);
}

void fuzz_json_documents(const Scratch& scratch, std::string_view input) {
  read_in_two_sizes({.paths = {scratch.write("input.json", input)}});
}

void fuzz_jsonl(const Scratch& scratch, std::string_view input) {
  read_in_two_sizes({.paths = {scratch.write("input.jsonl", input)}});
}

void fuzz_conversations(const Scratch& scratch, std::string_view input) {
  RecordReader reader({.paths = {scratch.write("input", input)}});
  reader.open_next();
  std::vector<Record> records;
  reader.read(records, kMaxFuzzContent);
  for (const Record& record : records) {
    if (record.object().contains("rejected")) {
      const Preference pair =
          read_preference(record.object(), {}, {.is_plain_text = input.size() % 2 == 1}, false);
      expect(pair.chosen.at(0).role == ChatRole::assistant && pair.rejected.at(0).role == ChatRole::assistant,
             "each side of a pair starts with a reply");
    }
    const Conversation conversation = read_conversation(record.object());
    expect(std::ranges::count(conversation.messages, ChatRole::assistant, &ChatMessage::role) ==
               std::ssize(conversation.is_learnt),
           "each reply is learnt or not");
    const std::vector<ChatMessage> asked = read_conversation_prompt(record.object()).messages;
    expect(asked.size() <= conversation.messages.size() &&
               std::equal(asked.begin(), asked.end(), conversation.messages.begin()),
           "a prompt is the start of its conversation");
  }
}

/// The first line is the separator.
void fuzz_image(const Scratch& scratch, std::string_view input) {
  read_images({.paths = {scratch.write("image", input)}, .framing = Framing{5, 4}},
              [](const Image& image, const ImageOrigin& /*origin*/) {
                expect(image.shape.width == 5 && std::ssize(image.bytes) == image.shape.size(),
                       "an image has the size that was asked for");
              });
}

void fuzz_text(const Scratch& scratch, std::string_view input) {
  const std::string separator = take_line(input);
  read_in_two_sizes({.paths = {scratch.write("input.txt", input)}, .separator = separator});
}

}  // namespace dew::test
