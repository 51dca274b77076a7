#include "tokenizer/formats/tokenizer_folder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/console.h"
#include "base/error.h"
#include "base/printable.h"
#include "tokenizer/formats/bert_files.h"
#include "tokenizer/formats/foreign_files.h"
#include "tokenizer/formats/json_field.h"
#include "tokenizer/formats/json_string.h"
#include "tokenizer/formats/post_processor.h"
#include "tokenizer/formats/tokenizer_class.h"
#include "tokenizer/formats/tokenizer_reader.h"
#include "tokenizer/pretokenize/pattern.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

constexpr std::string_view kEndOfText = "<|endoftext|>";
/// In the order in which transformers gives ids to those that the vocabulary lacks.
constexpr auto kTokenRoles = std::to_array<std::string_view>(
    {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"});

/// A broken link counts, so that opening it reports the error.
bool has_entry(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

/// Empty unless it is transformers' file: a config.json may also be one for dew-train.
Json read_model_settings(const Path& folder) {
  try {
    Json config = read_optional_object(folder / "config.json");
    if (config.contains("model_type")) return config;
  } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): it is reported if the model is opened
  }
  return Json::object();
}

/// An entry of added_tokens, from a name or from an object with `content` and flags. Its id is left to fill.
Json added_token_entry(const Json& given, bool special, const Path& source) {
  const Json flags = given.is_object() ? given : Json{{"content", given}};
  const Json content = flags.value("content", Json());
  if (!content.is_string()) {
    throw DataError("{}: {:.60} must be a token's name, or an object with its content", source.string(),
                    to_line(given));
  }
  special = special || flags.value("special", Json()) == true;
  Json entry = {{"id", nullptr}, {"content", content}};
  for (const char* flag : {"single_word", "lstrip", "rstrip"})
    entry[flag] = flags.value(flag, Json()) == true;
  entry["normalized"] = flags.value("normalized", Json(!special)) == true;
  entry["special"] = special;
  return entry;
}

/// The entries of the tokens that the settings name: bos_token, pad_token, additional_special_tokens...
std::vector<Json> role_tokens(const Json& settings, const Path& source) {
  std::vector<Json> tokens;
  const auto add = [&](const Json& token) {
    if (!token.is_null() && token != "") tokens.push_back(added_token_entry(token, true, source));
  };
  for (const std::string_view role : kTokenRoles) {
    const Json token = settings.value(std::string(role), Json());
    if (token.is_string() || token.is_object()) add(token);
  }
  for (const auto& entry : settings.items()) {
    const bool is_own_role =
        entry.key().ends_with("_token") && std::ranges::count(kTokenRoles, entry.key()) == 0;
    if (is_own_role && entry.key() != "use_auth_token" && entry.value().is_string()) add(entry.value());
  }
  for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
    for (const Json& token : settings.value(key, Json())) add(token);
  }
  return tokens;
}

/// The entries of added_tokens_decoder or else of added_tokens.json, by their stated ids.
std::map<int64_t, Json> listed_tokens(const Path& folder, const Json& settings) {
  std::map<int64_t, Json> tokens;
  if (settings.contains("added_tokens_decoder")) {
    const Path source = folder / "tokenizer_config.json";
    for (const auto& entry : settings["added_tokens_decoder"].items()) {
      const std::string& key = entry.key();
      int64_t id = -1;
      if (std::from_chars(key.data(), key.data() + key.size(), id).ptr != key.data() + key.size() || id < 0)
        throw DataError("{}: added_tokens_decoder has the key {}, which is no id", source.string(),
                        shown(key));
      tokens[id] = added_token_entry(entry.value(), false, source);
    }
    return tokens;
  }
  const Path source = folder / "added_tokens.json";
  const Json ids = read_optional_object(source);
  for (const auto& entry : ids.items()) {
    if (!entry.value().is_number_integer())
      throw DataError("{}: the id of {} must be a whole number", source.string(), shown(entry.key()));
    tokens[entry.value().get<int64_t>()] = added_token_entry(entry.key(), false, source);
  }
  return tokens;
}

/// A tokenizer.json's added_tokens, to which more are added as transformers does it: a token keeps its id in
/// the vocabulary or takes the next one, whatever id was stated.
class AddedTokens {
 public:
  /// `top` must outlive this. No token gets an id from `rows` on, which the model could not take.
  AddedTokens(const JsonField& top, int64_t rows) : top_(top), rows_(rows) {
    if (top["added_tokens"].is_null()) return;
    top["added_tokens"].for_each_element([&](const JsonField& token) {
      const int64_t id = token["id"].integer(0, kMaxVocabSize - 1);
      // Gemma 3's text models share a tokenizer whose last token stands for an image, and have no row for it.
      if (id >= rows && token["special"].boolean(false)) {
        dropped_.emplace_back(token["content"].string());
        return;
      }
      indexes_.emplace(token["content"].string(), entries_.size());
      next_id_ = std::max(next_id_, id + 1);
      entries_.push_back(parse_json(token.text(), "added_tokens"));
    });
  }

  bool has(const Json& entry) const { return indexes_.contains(entry["content"].get<std::string>()); }

  /// Adds the token, or gives it the entry's flags. False where the model has no row for it.
  bool put(Json entry) {
    const auto name = entry["content"].get<std::string>();
    if (const auto index = indexes_.find(name); index != indexes_.end()) {
      Json& old = entries_[index->second];
      for (const char* flag : {"single_word", "lstrip", "rstrip", "normalized", "special"}) {
        if ((old.value(flag, Json()) == true) == (entry[flag] == true)) continue;
        old[flag] = entry[flag];
        changed_ = true;
      }
      return true;
    }
    read_vocabulary();
    const auto known = ids_.find(name);
    if (known == ids_.end() && next_id_ >= rows_) return false;
    // Decoding drops a special token, so one that merges also make or use stays an ordinary added one.
    if (known != ids_.end() && is_in_a_merge(name)) entry["special"] = false;
    entry["id"] = known != ids_.end() ? known->second : next_id_++;
    indexes_.emplace(name, entries_.size());
    entries_.push_back(std::move(entry));
    changed_ = true;
    return true;
  }

  /// The special tokens of the file itself that the model has no row for.
  const std::vector<std::string>& dropped() const { return dropped_; }
  bool changed() const { return changed_ || !dropped_.empty(); }
  const Json& entries() const { return entries_; }

 private:
  void read_vocabulary() {
    if (!ids_.empty()) return;
    top_["model"]["vocab"].for_each_member([&](std::string_view content, const JsonField& id) {
      ids_.emplace(content, id.integer(0, kMaxVocabSize - 1));
    });
    next_id_ = std::max<int64_t>(next_id_, std::ssize(ids_));
  }

  bool is_in_a_merge(std::string_view name) const {
    if (is_word_piece(top_["model"])) return false;
    bool found = false;
    top_["model"]["merges"].for_each_element([&](const JsonField& merge) {
      const auto [left, right] = merge_halves(merge);
      const bool makes_it = name.starts_with(left) && name.substr(left.size()) == right;
      found = found || makes_it || left == name || right == name;
    });
    return found;
  }

  const JsonField& top_;
  int64_t rows_;
  Json entries_ = Json::array();
  std::unordered_map<std::string, size_t> indexes_;    // in entries_, by name
  std::unordered_map<std::string_view, int64_t> ids_;  // of model.vocab, once a token is new
  std::vector<std::string> dropped_;
  int64_t next_id_ = 0;
  bool changed_ = false;
};

void add_folder_tokens(const Path& folder, const Json& settings, AddedTokens& tokens) {
  const std::vector<Json> roles = role_tokens(settings, folder / "tokenizer_config.json");
  const bool has_flags = settings.contains("added_tokens_decoder");
  std::vector<std::string> left_out = tokens.dropped();
  for (auto& [id, entry] : listed_tokens(folder, settings)) {
    const Json name = entry["content"];
    if (!has_flags && tokens.has(entry)) continue;
    const auto is_same = [&](const Json& role) { return role["content"] == name; };
    if (!tokens.has(entry) && std::ranges::any_of(roles, is_same)) {
      entry["special"] = true;
      if (!has_flags) entry["normalized"] = false;
    }
    if (!tokens.put(entry) && std::ranges::count(tokens.dropped(), name.get<std::string>()) == 0)
      left_out.push_back(name.get<std::string>());
  }
  if (!left_out.empty()) {
    console::warn(
        "{}: the model has no rows for {} of the added tokens, such as {}, so they are read as text",
        folder.string(), left_out.size(), shown(left_out.front()));
  }
  // A pad_token that the model has no row for is common, and is never fed to it.
  for (const Json& role : roles) {
    if (!tokens.has(role)) tokens.put(role);
  }
}

std::string merges_as_json(const Path& file) {
  const std::string content = read_file(file, kMaxTokenizerFileBytes);
  std::vector<std::string> merges;
  std::string_view rest = without_byte_order_mark(content);
  for (int64_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty() || line.starts_with("#version")) continue;
    if (std::ranges::count(line, ' ') != 1) {
      throw DataError("{}: line {} is {}, not two tokens with a space between them", file.string(), number,
                      shown(line));
    }
    merges.push_back(json_string(line));
  }
  return fmt::format("[{}]", fmt::join(merges, ", "));
}

/// The two files do not say how text is split. The class does, and with none they are GPT-2's.
std::string join_vocab_and_merges(const Path& file, std::string_view vocab, const Json& settings) {
  const std::string name = tokenizer_class(settings);
  const bool is_qwen = name == "Qwen2Tokenizer";
  if (!is_qwen && !name.empty() && name != "GPT2Tokenizer") {
    throw DataError(
        "{}: belongs to a {}, but dew reads vocab.json only for GPT2Tokenizer and Qwen2Tokenizer; load it in "
        "transformers and call save_pretrained, which writes a tokenizer.json",
        file.string(), shown(name));
  }
  const Json byte_level = {{"type", "ByteLevel"},
                           {"add_prefix_space", settings.value("add_prefix_space", Json()) == true},
                           {"trim_offsets", true},
                           {"use_regex", !is_qwen}};
  const Json split = {{"type", "Split"},
                      {"pattern", {{"Regex", regex_of(Pattern::qwen2)}}},
                      {"behavior", "Isolated"},
                      {"invert", false}};
  const Json qwen_steps = {{"type", "Sequence"}, {"pretokenizers", Json::array({split, byte_level})}};
  std::string tokens;
  JsonField::parse(vocab, file.string(), [&](const JsonField& top) {
    if (!top.is_object()) top.refuse("must map tokens to ids");
    tokens = top.text();
  });
  return fmt::format(R"({{"version": "1.0", "truncation": null, "padding": null, "added_tokens": [], )"
                     R"("normalizer": {}, "pre_tokenizer": {}, "post_processor": null, "decoder": {}, )"
                     R"("model": {{"type": "BPE", "vocab": {}, "merges": {}}}}})",
                     is_qwen ? R"({"type": "NFC"})" : "null", to_line(is_qwen ? qwen_steps : byte_level),
                     to_line(byte_level), tokens, merges_as_json(file.parent_path() / "merges.txt"));
}

/// Blank lines at the end of a vocab.txt have ids, which matters only if added tokens are numbered after
/// them.
std::string_view without_idle_lines(std::string_view vocab, const Path& folder) {
  const bool lists_tokens =
      has_entry(folder / "added_tokens.json") ||
      read_optional_object(folder / "tokenizer_config.json").contains("added_tokens_decoder");
  return lists_tokens ? vocab : before_lstrip(vocab);
}

/// A vocab.txt does not say how text is split. The class does, and with none it is BERT's.
void settle_vocab_txt_class(const Path& file, std::string_view json, Json& settings) {
  if (tokenizer_class(settings).empty()) {
    settings["tokenizer_class"] = "BertTokenizer";
    resolve_tokenizer_class(settings, Json::object(), json);
  }
  if (is_bert_class(tokenizer_class(settings))) return;
  throw DataError("{}: belongs to a {}, but dew reads vocab.txt only for BertTokenizer and its kin",
                  file.string(), shown(tokenizer_class(settings)));
}

/// Without a tokenizer.json, add_bos_token and add_eos_token make the post-processor.
std::string with_configured_post_processor(const std::string& json, const Path& file, const Json& settings) {
  const bool adds_bos = settings.value("add_bos_token", Json()) == true;
  const bool adds_eos = settings.value("add_eos_token", Json()) == true;
  if (!adds_bos && !adds_eos) return json;
  const std::string source = file;
  const Vocabulary vocabulary = read_tokenizer(json, source).vocabulary;
  const MarkerNames names = read_marker_names(settings, source);
  PostProcessorTokens around;
  for (const TokenId id : vocabulary.specials) {
    if (adds_bos && names.bos == vocabulary.tokens[id]) around.before = {id};
    if (adds_eos && names.eos == vocabulary.tokens[id]) around.after = {id};
  }
  return with_members(json, source, {{"post_processor", write_post_processor(around, vocabulary)}});
}

}  // namespace

std::optional<Path> find_tokenizer_file(const Path& folder) {
  if (has_entry(folder / "tokenizer.json")) return folder / "tokenizer.json";
  if (is_folder_tokenizer(folder / "vocab.json") && has_entry(folder / "vocab.json"))
    return folder / "vocab.json";
  if (has_entry(folder / "vocab.txt")) return folder / "vocab.txt";
  // Loading it says what to do.
  return has_entry(folder / "tokenizer.model") ? std::optional(folder / "tokenizer.model") : std::nullopt;
}

bool is_folder_tokenizer(const Path& file) {
  return file.filename() == "tokenizer.json" || file.filename() == "vocab.txt" ||
         (file.filename() == "vocab.json" && has_entry(file.parent_path() / "merges.txt"));
}

Json read_optional_object(const Path& path) {
  if (!has_entry(path)) return Json::object();
  const std::string content = read_file(path, kMaxJsonFileBytes);
  Json object = parse_json(without_byte_order_mark(content), path.string());
  if (!object.is_object()) throw DataError("{}: must hold a JSON object", path.string());
  return object;
}

Json read_tokenizer_settings(const Path& folder, std::string_view tokenizer_json) {
  Json settings = read_optional_object(folder / "tokenizer_config.json");
  if (!settings.contains("added_tokens_decoder"))
    settings.update(read_optional_object(folder / "special_tokens_map.json"));
  resolve_tokenizer_class(settings, read_model_settings(folder), tokenizer_json);
  return settings;
}

std::string read_folder_tokenizer(const Path& file) {
  const Path folder = file.parent_path();
  const std::string source = file;
  std::string json(without_byte_order_mark(read_file(file, kMaxTokenizerFileBytes)));
  const bool is_vocab_txt = file.filename() == "vocab.txt";
  is_vocab_txt ? refuse_wrapped_text(json, source) : refuse_other_formats(json, source);
  if (is_vocab_txt) json = vocab_txt_as_json(without_idle_lines(json, folder), source);
  Json settings = read_tokenizer_settings(folder, json);
  if (is_vocab_txt) settle_vocab_txt_class(file, json, settings);
  const bool is_bare = file.filename() == "vocab.json";
  if (is_bare) {
    // With no other file, nothing else would make it a special token.
    if (tokenizer_class(settings).empty() && !settings.contains("eos_token") &&
        json.find(json_string(kEndOfText)) != std::string::npos) {
      settings["eos_token"] = kEndOfText;
    }
    json = join_vocab_and_merges(file, json, settings);
  }
  if (settings.empty() && !has_entry(folder / "added_tokens.json")) return json;

  JsonMembers changes;
  JsonField::parse(json, source, [&](const JsonField& top) {
    if (!top.is_object() || !top["model"].is_object() || !top["model"]["vocab"].is_object()) return;
    const Json rows = read_model_settings(folder).value("vocab_size", Json());
    AddedTokens tokens(top, rows.is_number_integer() ? rows.get<int64_t>() : kMaxVocabSize);
    add_folder_tokens(folder, settings, tokens);
    if (!is_word_piece(top["model"])) {
      changes = members_from_class(top, settings, source);
    } else if (is_bert_class(tokenizer_class(settings))) {
      changes = bert_members(top, settings, tokens.entries(), source);
    }
    if (tokens.changed()) changes["added_tokens"] = to_line(tokens.entries());
  });
  if (!changes.empty()) json = with_members(json, source, changes);
  return is_bare ? with_configured_post_processor(json, file, settings) : json;
}

}  // namespace dew
