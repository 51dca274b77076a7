#include <nlohmann/json.hpp>
#include <set>

#include "io/array/safetensors.h"
#include "io/json/json.h"
#include "support/catch.h"
#include "support/language_models.h"
#include "support/refusal.h"
#include "support/scratch.h"

// The ids, logits and vectors that are spelled out here are those of transformers 5.17.
// tests/interop/folders_check.py compares more cases with it and with llama.cpp.
namespace dew::test {
namespace {

constexpr auto kFramingJinja =
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for message in messages %}"
    "{{ message.role + ': ' + message.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}";
constexpr auto kAppendsEos = R"({"post_processor":{"type":"TemplateProcessing","single":[
    {"Sequence":{"id":"A","type_id":0}},{"SpecialToken":{"id":"e","type_id":0}}],
    "special_tokens":{"e":{"ids":[0]}}}})";

struct HfCases : Scratch {
  HfCases() { must_run("cp -r $DEW_SOURCE/tests/data/cases/models/* . && mv saved-truncation m"); }

  Json file(const std::string& name) const { return parse_json(read(name), name); }
  Json json(const std::string& command) const { return parse_json(must_run(command), command); }

  void patch(const std::string& name, const Json& changes) const {
    Json content = file(name);
    content.merge_patch(changes);
    write(name, to_line(content));
  }
  void patch_text(const std::string& name, const std::string& changes) const {
    patch(name, parse_json(changes, name));
  }

  std::string ids(const std::string& tokenizer, const std::string& text) const {
    write("text", text);
    const std::string line = must_run("dew-tokenize encode --allow-special text -t " + tokenizer);
    return line.substr(0, line.size() - 1);
  }

  std::string generated(const std::string& model, const std::string& options = "") const {
    return to_line(json("dew-sample generate --prompt 'the kelp' --json --max-new-tokens 8 " + model + " " +
                        options)["ids"]);
  }

  std::vector<double> vector(const std::string& text, const std::string& arguments) const {
    write("text", text);
    return json("dew-sample embed " + arguments + " text")["embedding"].get<std::vector<double>>();
  }

  void train(const std::string& data, const std::string& run, const std::string& options = "") const {
    write("config.json", R"({"train": {"steps": 2, "batch": 1, "init_from": "m"}})");
    must_run("dew-train config.json --threads 1 --data " + data + " -o " + run + " " + options);
  }
};

TEST_CASE("a folder's tokenizer gives the ids of transformers", "[interop]") {
  const HfCases cases;
  const std::string text = "the <think>kelp</think> New York café 阿<|endoftext|>";
  const std::string start = "84 258 221 28 84 72 73 78 75 30 281 80 28 15 84 72 73 78 75 30 221 ";
  const std::string city = "46 69 87 221 57 79 82 75";
  const std::string end = " 221 67 65 70 128 103 221 166 247 124 0";
  for (const auto& [folder, ids] : std::vector<std::pair<std::string, std::string>>{
           {"config-only-tokens", "84 258 221 300 281 80 301 221 " + city + end},
           {"added-token", start + "301" + end},
           {"m", start + city + end},
           {"vocab-and-merges", start + city + end}}) {
    INFO(folder);
    cases.must_run("dew-ckpt import -o x.zst " + folder + " && dew-ckpt export x.zst --format hf -o out");
    for (const std::string& tokenizer : {folder, std::string("x.zst"), std::string("out")})
      CHECK(cases.ids(tokenizer, text) == ids);
    CHECK(cases.file("out/tokenizer.json")["truncation"].is_null());
    CHECK(cases.file("out/tokenizer.json")["padding"].is_null());
  }
  CHECK(cases.ids("config-only-tokens --special '<new>'", "<new></think>") == "302 301");
  for (const std::string options : {"", " --special '<new>'"})
    CHECK(cases.ids("added-accent.json" + options, text) ==
          start + city + " 221 67 65 70 166 221 166 247 124 0");
  CHECK(cases.must_run("echo 166 247 124 | dew-tokenize decode -t added-accent.json") == "阿");

  cases.patch_text("vocab-and-merges/config.json", R"({"vocab_size": 303})");
  cases.write("vocab-and-merges/added_tokens.json", R"({"<b>": 301, "<a>": 300})");
  cases.write("vocab-and-merges/special_tokens_map.json", R"({"eos_token": {"content": "<c>"}})");
  CHECK(cases.ids("vocab-and-merges --eos", "<a><b><c>") == "300 301 302 302");
}

TEST_CASE("a pad token that the model has no row for does not keep it from opening", "[interop]") {
  const HfCases cases;
  const std::string before = cases.generated("m");
  cases.patch_text("m/tokenizer_config.json", R"({"pad_token": "[PAD]"})");
  CHECK(cases.generated("m") == before);
}

TEST_CASE("a bytebpe file needs no fingerprint", "[interop]") {
  const HfCases cases;
  cases.must_run("cp $DEW_SOURCE/tests/data/bytebpe/tokenizer.json whole.json && cp whole.json bare.json");
  cases.patch_text("bare.json", R"({"fingerprint": null})");
  CHECK(cases.json("dew-tokenize info bare.json --json")["fingerprint"] ==
        cases.file("whole.json")["fingerprint"]);
}

TEST_CASE("the names that wrappers give to weights are read", "[interop]") {
  const HfCases cases;
  const std::string command = "dew-sample logits compiled --prompt 'the kelp'";
  const Json logits = cases.json(command);
  CHECK(logits[0].get<double>() == Approx(1.3072).margin(1e-4));
  CHECK(logits[1].get<double>() == Approx(-0.4845).margin(1e-4));

  const Path weights = cases / "compiled/model.safetensors";
  SafetensorsHeader header = read_safetensors_header(ZstdReader(weights));
  const std::string values = read_file(weights).substr(header.tensors.front().offset);
  for (TensorEntry& tensor : header.tensors) {
    tensor.name = "module." + tensor.name;
    if (const size_t at = tensor.name.find("mlp."); at != std::string::npos)
      tensor.name.insert(at, "_orig_mod.");
  }
  cases.write("compiled/model.safetensors", serialize(header, weights) + values);
  CHECK(cases.json(command) == logits);
}

TEST_CASE("a model with added tokens exports as GGUF under its pattern's name", "[interop]") {
  const HfCases cases;
  cases.must_run("dew-ckpt export added-token --format gguf -o out.gguf");
  CHECK_THAT(cases.read("out.gguf"), contains("gpt-2") && contains("New York"));
  Json tokenizer = cases.file("added-token/tokenizer.json");
  tokenizer["added_tokens"][4]["lstrip"] = true;
  cases.write("added-token/tokenizer.json", to_line(tokenizer));
  CHECK_THAT(cases.run("dew-ckpt export added-token --format gguf -o out.gguf").err,
             contains("<tool>") && contains("lstrip"));
}

TEST_CASE("a folder samples as transformers does and a flag still asks for sampling", "[interop]") {
  const HfCases cases;
  const std::string greedy = "[110,188,256,101,284,174,126,83]";
  CHECK(cases.generated("m") == greedy);
  cases.patch_text("m/generation_config.json", R"({"temperature": 100})");
  CHECK(cases.generated("m") == greedy);
  CHECK(cases.generated("m", "--top-p 0.99") == cases.generated("m", "--top-p 0.99 --temperature 100"));
  CHECK(cases.generated("m", "--top-p 0.99") != greedy);

  const auto first_tokens = [&](const std::string& options) {
    std::set<std::string> seen;
    for (const Json& sample : cases.json_lines(
             "dew-sample generate m --prompt a --json --ignore-eos --max-new-tokens 1 --count 600 " +
             options))
      seen.insert(to_line(sample["ids"]));
    return seen.size();
  };
  cases.patch_text("m/generation_config.json", R"({"do_sample": true})");
  CHECK(first_tokens("") == 50);
  CHECK(first_tokens("--top-k 0") > 200);
}

TEST_CASE("a folder's rules for tokens and lengths are followed", "[interop]") {
  const HfCases cases;
  const auto with = [&](const std::string& settings) {
    cases.write("m/generation_config.json", settings);
    return cases.json("dew-sample generate m --prompt 'the kelp' --json")["ids"].get<std::vector<int>>();
  };
  using Ids = std::vector<int>;
  CHECK(with(R"({"max_length": 6})") == Ids{110, 188, 256});
  CHECK(with(R"({"eos_token_id": 188})") == Ids{110});
  CHECK(with(R"({"eos_token_id": 188, "min_new_tokens": 2, "max_length": 5})").size() == 2);
  CHECK(with(R"({"forced_eos_token_id": 0, "max_new_tokens": 3})") == Ids{110, 188});
  CHECK(with(R"({"sequence_bias": [[[188, 7], 99.0]], "max_new_tokens": 3})") == Ids{110, 188, 7});
  CHECK(with(R"({"bad_words_ids": [[110, 188]], "max_new_tokens": 2})").at(1) != 188);
  CHECK(with(R"({"begin_suppress_tokens": [110], "max_new_tokens": 1})").at(0) != 110);
  CHECK(
      with(
          R"({"sequence_bias": [[[7], 99.0], [[8], 50.0]], "no_repeat_ngram_size": 2, "max_new_tokens": 4})") ==
      Ids{7, 7, 8, 7});
  CHECK(with(R"({"do_sample": true, "top_k": 0, "top_p": 0.9, "repetition_penalty": 2, "suppress_tokens": [7],
                 "sequence_bias": [[[7], 999.0], [[8], 99.0]], "max_new_tokens": 2})") == Ids{8, 8});
}

TEST_CASE("an import and an export leave the generation settings as they were", "[interop]") {
  const HfCases cases;
  for (const std::string settings :
       {R"({"eos_token_id":0})",
        R"({"do_sample":true,"temperature":0.7,"eos_token_id":[5,0],"pad_token_id":3})",
        R"({"do_sample":false,"top_p":0.5,"num_beams":2,"eos_token_id":9})"}) {
    cases.write("m/generation_config.json", settings);
    cases.must_run("dew-ckpt import m -o x.zst && dew-ckpt export x.zst --format hf -o out");
    CHECK(to_line(cases.file("out/generation_config.json")) == settings);
  }
  save_random_model(cases / "own.zst", R"({"layers":1,"width":32,"context":32})");
  cases.must_run("dew-ckpt export own.zst --format hf -o out");
  CHECK(to_line(cases.file("out/generation_config.json")) ==
        R"({"do_sample":true,"temperature":1.0,"top_k":0,"bos_token_id":null,"eos_token_id":256})");
  CHECK(cases.generated("out") == cases.generated("own.zst"));
}

TEST_CASE("a base's chat templates and tokenizer settings reach every export", "[interop]") {
  const HfCases cases;
  const std::string for_tools = std::string("for tools ") + kFramingJinja;
  cases.must_run("rm -r m && mv config-only-tokens m && mkdir m/additional_chat_templates");
  cases.write("m/chat_template.jinja", kFramingJinja);
  cases.write("m/additional_chat_templates/tool_use.jinja", for_tools);
  cases.patch("m/tokenizer_config.json", {{"pad_token", "</think>"},
                                          {"padding_side", "left"},
                                          {"name_or_path", cases.path().string()},
                                          {"vocab_file", cases.path().string()}});
  std::string talks;
  for (int index = 0; index < 20; ++index)
    talks += R"({"messages":[{"role":"user","content":"kelp )" + std::to_string(index) +
             R"("},{"role":"assistant","content":"moss"}]})"
             "\n";
  cases.write("talks.jsonl", talks);
  cases.must_run("dew-window chat talks.jsonl -t m -o data --context 48");
  cases.train("data", "full", "--set generation.temperature=0.5");
  cases.train("data", "lora", "--set train.lora.rank=2 --set train.init_from=$PWD/m");
  cases.must_run(
      "dew-ckpt merge lora -o merged.zst && dew-ckpt copy full --weights-only -o copy.zst && "
      "dew-ckpt average full copy.zst -o mean.zst");
  for (const std::string what :
       {"lora --format peft -o peft", "full --format hf -o hf", "lora --format hf -o hf",
        "merged.zst --format hf -o hf", "mean.zst --format hf -o hf"}) {
    INFO(what);
    cases.must_run("dew-ckpt export " + what);
    const std::string out = what.substr(what.rfind(' ') + 1);
    CHECK(cases.read(out + "/chat_template.jinja") == kFramingJinja);
    CHECK(cases.read(out + "/additional_chat_templates/tool_use.jinja") == for_tools);
    const Json settings = cases.file(out + "/tokenizer_config.json");
    CHECK(settings["pad_token"] == "</think>");
    CHECK(settings["padding_side"] == "left");
    CHECK(!settings.contains("chat_template"));
    CHECK(cases.run("grep -rlF $PWD " + out).out.empty());
  }
  CHECK(cases.file("peft/adapter_config.json")["base_model_name_or_path"] == "m");
  const Json generation = cases.file("hf/generation_config.json");
  CHECK((generation["do_sample"] == true && generation["temperature"] == 0.5));
  cases.must_run("dew-ckpt export lora --format gguf -o out.gguf");
  CHECK_THAT(cases.read("out.gguf"),
             contains(for_tools) && !contains("{#- dew") && !contains(cases.path().string()));

  cases.must_run("dew-window chat talks.jsonl -t m -o plain --context 48 --template plain");
  cases.train("plain", "other");
  for (const std::string what : {"other", "full --template plain"}) {
    cases.must_run("dew-ckpt export --format hf -o hf " + what);
    CHECK(!cases.has("hf/chat_template.jinja"));
    CHECK(!cases.has("hf/additional_chat_templates"));
    CHECK_THAT(to_line(cases.file("hf/tokenizer_config.json")), contains("{#- dew") && contains("</think>"));
  }
  cases.write("hf/chat_template.jinja", "the user's own");
  CHECK(cases.run("dew-ckpt export full --format hf -o hf").status != 0);
  CHECK(cases.read("hf/chat_template.jinja") == "the user's own");
}

TEST_CASE("a chat template that dew cannot run is still exported", "[interop]") {
  const HfCases cases;
  const Json named = Json::array(
      {{{"name", "default"}, {"template", "{{ messages | length }}"}}, {{"name", "rag"}, {"template", "b"}}});
  cases.patch("m/tokenizer_config.json", {{"chat_template", named}, {"pad_token", nullptr}});
  cases.must_run("yes the kelp | head -n 99 > text; dew-window text text -t m -o data --context 16");
  cases.train("data", "run");
  cases.must_run("dew-ckpt export run --format hf -o out");
  CHECK(cases.file("out/tokenizer_config.json") == cases.file("m/tokenizer_config.json"));
}

TEST_CASE("embed follows the post-processor and the pooling of sentence-transformers", "[interop]") {
  const HfCases cases;
  const std::string long_text = "the kelp moss juniper heath";  // "the" is two tokens, and the rest one each
  const auto mean = cases.vector("the kelp", "m --eos");
  const auto cut = cases.vector("the kelp", "m --eos --pooling last --normalize");
  const auto tail = cases.vector(" moss juniper heath", "m --eos --pooling last");
  CHECK(cut[0] == Approx(-0.0550).margin(1e-4));
  CHECK(cut[1] == Approx(-0.1719).margin(1e-4));

  cases.patch_text("m/tokenizer.json", kAppendsEos);
  CHECK(cases.vector("the kelp", "m") == mean);
  CHECK(cases.vector("the kelp", "m --eos") == mean);
  CHECK(cases.vector(long_text, "m --pooling last --window 4") == tail);

  const std::string modules =
      R"([{"path":"","type":"st.Transformer"},{"path":"1_Pooling","type":"st.Pooling"},)";
  cases.must_run("mkdir m/1_Pooling");
  cases.write("m/1_Pooling/config.json",
              R"({"pooling_mode_mean_tokens":false,"pooling_mode_lasttoken":true})");
  cases.write("m/modules.json", modules + R"({"path":"2_Normalize","type":"st.Normalize"}])");
  cases.write("m/sentence_bert_config.json", R"({"max_seq_length":4})");
  cases.must_run("dew-ckpt import m -o x.zst && dew-ckpt export x.zst --format hf -o out");
  for (const std::string model : {"m", "x.zst", "out"}) CHECK(cases.vector(long_text, model) == cut);
  CHECK(cases.vector(long_text, "m --pooling mean --no-normalize") == mean);

  cases.write("m/modules.json", modules + R"({"path":"2_Dense","type":"st.Dense"}])");
  check_refusal(cases.run("dew-sample embed m text"), 1, {"Dense", "--pooling"});
  CHECK(cases.vector(long_text, "m --pooling mean") == mean);
}

TEST_CASE("an embedding model with no head embeds and does not generate", "[interop]") {
  const HfCases cases;
  const auto whole = cases.vector("the kelp", "vocab-and-merges");
  cases.patch_text("vocab-and-merges/config.json", R"({"tie_word_embeddings": false})");
  cases.write("vocab-and-merges/modules.json", "[]");
  CHECK(cases.vector("the kelp", "vocab-and-merges") == whole);
  check_refusal(cases.run("dew-sample generate vocab-and-merges"), 1, {"without its head"});
}

TEST_CASE("embed gives a vector for each row of a table", "[interop]") {
  const HfCases cases;
  cases.write("rows.csv", "id,note\n1,\"the kelp,\nmoss\"\n2,N/A\n");
  cases.write("rows.tsv", "note\tid\n\"the kelp,\nmoss\"\t1\nN/A\t2\n");
  cases.write("odd.csv", "id!note\n1!\"the kelp,\nmoss\"\n2!N/A\n");
  for (const std::string input : {"rows.csv", "rows.tsv", "odd.csv --delimiter '!'"}) {
    const std::vector<Json> lines = cases.json_lines("dew-sample embed m --field note " + input);
    REQUIRE(lines.size() == 2);
    CHECK(lines[0]["embedding"].get<std::vector<double>>() == cases.vector("the kelp,\nmoss", "m"));
    CHECK(lines[1]["embedding"].get<std::vector<double>>() == cases.vector("N/A", "m"));
  }
}

}  // namespace
}  // namespace dew::test
