#include <cmath>
#include <nlohmann/json.hpp>

#include "io/json/json.h"
#include "support/catch.h"
#include "support/language_models.h"
#include "support/refusal.h"
#include "support/scratch.h"

namespace dew::test {
namespace {

/// Holds `llama` and `gpt2` as Hugging Face folders, and `ptf`.
struct Folders : Scratch {
  Folders() {
    save_random_model(*this / "llama.zst",
                      R"({"layers":2,"width":32,"heads":4,"context":16,"qk_norm":false})");
    save_random_model(*this / "gpt2.zst", R"({"family":"gpt2","layers":1,"width":32,"context":16})");
    must_run("for m in llama gpt2; do dew-ckpt export $m.zst --format hf -o $m; done");
    must_run("cp -r $DEW_SOURCE/tests/data/ptf/rope-relu-untied ptf");
  }

  Json json(const std::string& command) const { return parse_json(must_run(command), command); }

  /// Makes `changed` a copy of `folder`, with `patch` merged into one of its files.
  void change(const std::string& folder, const std::string& patch,
              const std::string& file = "config.json") const {
    must_run("rm -rf changed && cp -r " + folder + " changed");
    Json content = parse_json(read("changed/" + file), file);
    content.merge_patch(parse_json(patch, "patch"));
    write("changed/" + file, to_line(content));
  }

  Outcome import_changed() const { return run("dew-ckpt import changed -o out.zst"); }
};

TEST_CASE("PyTensorForge's exports give its logits and greedy ids", "[interop]") {
  const Folders folders;
  for (const std::string name : {"learned-gelu-tied", "rope-relu-untied"}) {
    const std::string folder = "$DEW_SOURCE/tests/data/ptf/" + name;
    const Json expected = folders.json("cat " + folder + ".expected.json");
    const std::string prompt = " --prompt " + to_line(expected["prompt"]);
    folders.must_run("dew-ckpt import " + folder + " -o imported.zst");
    for (const std::string& model : {folder, std::string("imported.zst")}) {
      const std::string arguments = model + prompt;
      const Json logits = folders.json("dew-sample logits " + arguments);
      REQUIRE(logits.size() == expected["last_logits"].size());
      double largest = 0;
      for (size_t id = 0; id < logits.size(); ++id) {
        largest =
            std::max(largest, std::abs(logits[id].get<double>() - expected["last_logits"][id].get<double>()));
      }
      CHECK(largest < 1e-4);
      const Json reply = folders.json("dew-sample generate --greedy --max-new-tokens 10 --json " + arguments);
      CHECK(to_line(reply["ids"]) == to_line(expected["greedy_ids"]));
    }
  }
}

TEST_CASE("every tool takes a folder and derived checkpoints keep its generation defaults", "[interop]") {
  const Folders folders;
  folders.change("llama", R"({"do_sample":true,"temperature":0.6,"top_k":20,"eos_token_id":[256,7]})",
                 "generation_config.json");
  for (const std::string command : {"import changed", "copy changed", "average changed llama"}) {
    folders.must_run("rm -f out.zst && dew-ckpt " + command +
                     " -o out.zst && dew-ckpt diff out.zst llama.zst");
  }
  for (const std::string command : {"import changed", "copy changed", "average changed changed"}) {
    folders.must_run("rm -f out.zst && dew-ckpt " + command + " -o out.zst");
    CHECK(to_line(folders.json("dew-ckpt info out.zst --json")["config"]["generation"]) ==
          R"({"temperature":0.6,"top_k":20,"stop_ids":[7],"add_bos":false})");
  }
  CHECK(folders.json("dew-ckpt info ptf --json")["config"]["generation"]["top_p"] == 0.95);
  CHECK(folders.must_run("dew-ckpt verify ptf gpt2 | grep -c ': ok'") == "2\n");
  CHECK(folders.run("dew-ckpt verify ptf").err.empty());
  CHECK(folders.json("dew-ckpt verify ptf --json")["checksums"] == true);
  CHECK_THAT(folders.run("dew-ckpt verify gpt2").err, contains("has no checksums"));
  check_refusal(folders.run("dew-ckpt import gpt2 -o gpt2/config.json"), 2, {"an input"});
  CHECK(folders.run("dew-ckpt diff llama gpt2").status == 3);
  CHECK(folders.must_run("printf 'past stone' | dew-tokenize encode -t ptf") == "338 334\n");
  CHECK(folders.must_run("rm llama/model.safetensors; printf ab | dew-tokenize encode -t llama") ==
        "97 98\n");
  check_refusal(folders.run("dew-ckpt import gpt2 -o gpt2/model.safetensors"), 2, {"an input"});
  check_refusal(folders.run("dew-ckpt copy gpt2 -o gpt2/model.safetensors"), 2, {"an input"});
}

TEST_CASE("a folder in the hub's cache opens through its links", "[interop]") {
  const Folders folders;
  folders.must_run(
      "mkdir -p hub/{refs,snapshots/abc} && mv llama hub/blobs && printf abc > hub/refs/main && "
      "for f in $(ls hub/blobs); do ln -s ../../blobs/$f hub/snapshots/abc; done");
  CHECK(folders.run("dew-ckpt diff hub llama.zst && dew-ckpt diff hub/snapshots/abc/ llama.zst").status == 0);
  check_refusal(folders.run("rm hub/blobs/model.safetensors; dew-ckpt info hub"), 1, {"model.safetensors"});
}

TEST_CASE("a setting that dew cannot match is refused by name", "[interop]") {
  const Folders folders;
  const std::vector<std::array<std::string, 3>> cases = {
      {"llama", R"({"model_type":"mamba"})", "mamba"},
      {"llama", R"({"model_type":null})", "model_type is missing"},
      {"llama", R"({"quantization_config":{"bits":4}})", "quantization_config"},
      {"llama", R"({"auto_map":{"AutoModel":"a.B"}})", "auto_map"},
      {"llama", R"({"hidden_act":"gelu"})", "hidden_act"},
      {"llama", R"({"auto_map":{"AutoModelForCausalLM":"own.LlamaForCausalLM"}})", "auto_map"},
      {"llama", R"({"model_type":"phi3","auto_map":{"AutoModelForCausalLM":"own.PhiO"}})", "auto_map"},
      {"llama", R"({"model_type":"phi3","rope_scaling":{"type":"linear","factor":4}})", "linear"},
      {"llama", R"({"rope_scaling":{"type":"longrope","short_factor":[1],"long_factor":[1]}})",
       "short_factor"},
      {"llama", R"({"model_type":"gemma3_text","use_bidirectional_attention":true})", "both directions"},
      {"llama", R"({"model_type":"gemma3"})", "text_config is missing"},
      {"llama", R"({"model_type":"smollm3","no_rope_layers":[1]})", "no_rope_layers"},
      {"llama", R"({"num_hidden_layers":16000000})", "num_hidden_layers"},
      {"llama", R"({"rope_parameters":{"rope_type":"dynamic","factor":4}})", "dynamic"},
      {"llama", R"({"rope_parameters":{"partial_rotary_factor":0.5}})", "partial_rotary_factor"},
      {"llama", R"({"model_type":"qwen3","layer_types":["sliding_attention"]})", "for 2 layers"},
      {"llama", R"({"model_type":"qwen3","layer_types":["full_attention","linear_attention"]})",
       "linear_attention"},
      {"llama", R"({"model_type":"qwen2","layer_types":["full_attention","sliding_attention"]})",
       "no sliding window"},
      {"llama", R"({"sliding_window":15})", "sliding_window is 15"},
      {"llama", R"({"original_max_position_embeddings":8,"rope_scaling":{"rope_type":"llama3","factor":2,
                    "low_freq_factor":1,"high_freq_factor":4,"original_max_position_embeddings":4}})",
       "original_max_position_embeddings is 8"},
      {"gpt2", R"({"tie_word_embeddings":false})", "without its head"},
      {"llama", R"({"num_key_value_heads":3})", "must divide"},
      {"llama", R"({"hidden_size":"32"})", "hidden_size"},
      {"llama", R"({"hidden_size":131072})", "has the shape [257, 32]"},
      {"llama", R"({"num_hidden_layers":3})", "has no tensor model.layers.2."},
      {"llama", R"({"num_hidden_layers":1})", "\"model.layers.1."},
      {"llama", R"({"vocab_size":200})", "257 ids"},
      {"llama", R"({"tie_word_embeddings":true})", "lm_head.weight differs"},
      {"gpt2", R"({"scale_attn_by_inverse_layer_idx":true})", "scale_attn_by_inverse_layer_idx"},
      {"ptf", R"({"format_version":2})", "format_version"},
      {"ptf", R"({"model":{"activation":"selu"}})", "model.activation"},
      {"ptf", R"({"weights":{"sha256":"0"}})", "SHA-256"},
      {"ptf", R"({"weights":{"file":"../ptf/weights/model.npz"}})", "not in its folder"},
      {"ptf", R"({"tokenizer":{"identity":{"fingerprint":"0123"}}})", "0123"}};
  for (const auto& [folder, patch, complaint] : cases) {
    INFO(patch);
    folders.change(folder, patch);
    check_refusal(folders.import_changed(), 1, {"changed", complaint});
  }
  folders.change("llama", R"({"top_p":7})", "generation_config.json");
  check_refusal(folders.import_changed(), 1, {"generation_config.json", "top_p"});
  CHECK(!folders.has("out.zst"));
}

TEST_CASE("a setting that changes nothing is accepted and one that is left out is named", "[interop]") {
  const Folders folders;
  const auto logits_with = [&](const std::string& patch) {
    folders.change("llama", patch);
    return folders.must_run("dew-sample logits changed --prompt abcdef");
  };
  const std::string plain = logits_with("{}");
  CHECK(logits_with(R"({"sliding_window":16})") == plain);
  const std::string turned = logits_with(R"({"rope_theta":5})");
  CHECK(turned != plain);
  CHECK(logits_with(R"({"rope_scaling":{},"rope_parameters":{"rope_theta":5}})") == turned);

  folders.change("llama", R"({"top_k":-1,"typical_p":0.5,"eta_cutoff":0.1,"num_beams":1,"bad_words_ids":[]})",
                 "generation_config.json");
  CHECK_THAT(folders.import_changed().err, contains("does not follow typical_p") && contains("eta_cutoff") &&
                                               !contains("num_beams") && !contains("bad_words_ids"));
  CHECK(folders.json("dew-ckpt info out.zst --json")["config"]["generation"]["top_k"] == 0);
}

TEST_CASE("a model keeps its architecture through training though Llama would express it", "[interop]") {
  const Folders folders;
  folders.change("llama", R"({"model_type":"mistral"})");
  folders.must_run(
      "seq 200 > text && dew-window text text -t changed -o data --context 8 && "
      "echo {} | dew-train - --base changed --data data --set train.steps=1 -o run && "
      "dew-ckpt export run --format hf -o tuned");
  CHECK(folders.json("cat tuned/config.json")["model_type"] == "mistral");
  CHECK(!folders.json("dew-ckpt info llama --json")["config"]["huggingface"].contains("model_type"));
}

TEST_CASE("a GGUF file is a model with its tokenizer and defaults and can be a LoRA base", "[interop]") {
  const Folders folders;
  folders.change("llama", R"({"do_sample":true,"temperature":0.6,"top_k":20,"eos_token_id":[256,7]})",
                 "generation_config.json");
  folders.must_run(
      "dew-ckpt export changed --format gguf -o model.gguf && dew-ckpt diff model.gguf llama && "
      "dew-ckpt import model.gguf -o out.zst && dew-ckpt diff out.zst llama && "
      "dew-ckpt export out.zst --format gguf -o again.gguf && cmp model.gguf again.gguf");
  CHECK(to_line(folders.json("dew-ckpt info model.gguf --json")["config"]["generation"]) ==
        R"({"temperature":0.6,"top_k":20,"top_p":1.0,"min_p":0.0,"stop_ids":[7],"add_bos":false})");
  CHECK(folders.must_run("printf ab | dew-tokenize encode -t model.gguf") == "97 98\n");
  CHECK_THAT(folders.run("dew-ckpt verify model.gguf").err, contains("has no checksums"));
  check_refusal(folders.run("dew-ckpt export model.gguf --format gguf -o model.gguf"), 2, {"an input"});

  folders.must_run(
      "dew-ckpt export llama --format gguf --dtype q8_0 -o small.gguf && seq 200 > text && "
      "dew-window text text -t small.gguf -o data --context 8 && "
      "dew-train lora --base small.gguf --data data --set train.steps=2 -o run && "
      "dew-ckpt merge run:2 -o merged.zst && dew-ckpt export run --format hf -o tuned");
  CHECK(folders.run("dew-ckpt diff merged.zst small.gguf").status == 3);
  check_refusal(folders.run("dew-ckpt merge run:2 --base model.gguf -o other.zst"), 1,
                {"model.gguf", "hash"});
}

TEST_CASE("a prompt opens with the post-processor's token once or the folder is refused", "[interop]") {
  const Folders folders;
  const std::string eos = to_line(folders.json("cat llama/tokenizer_config.json")["eos_token"]);
  const std::string processor = R"({"post_processor":{"type":"TemplateProcessing","single":[
      {"SpecialToken":{"id":"s","type_id":0}},{"Sequence":{"id":"A","type_id":0}}],
      "special_tokens":{"s":{"ids":[256]}}}})";
  folders.change("llama", processor, "tokenizer.json");
  folders.write("changed/tokenizer_config.json", R"({"bos_token":null})");
  check_refusal(folders.import_changed(), 1, {eos, "bos_token"});

  folders.write("changed/tokenizer_config.json", R"({"bos_token":)" + eos + "}");
  const std::string logits = "dew-sample logits --allow-special --prompt ";
  const std::string spelled = folders.must_run(logits + eos + "a llama");
  CHECK(folders.must_run(logits + "a changed") == spelled);
  CHECK(folders.must_run(logits + eos + "a changed") == spelled);
  CHECK(folders.must_run(logits + "a llama") != spelled);
}

TEST_CASE("what other programs take as a model is refused with the way on", "[interop]") {
  const Folders folders;
  folders.must_run(
      R"(mkdir -p adapter hub/{blobs,snapshots} &&
                      echo {} > adapter/adapter_config.json && cp -r llama bare && rm bare/config.json)");
  for (const auto& [model, advice] :
       std::vector<std::pair<std::string, std::string>>{{"llama/model.safetensors", "give the folder"},
                                                        {"adapter", "PEFT adapter"},
                                                        {"hub", "snapshots"},
                                                        {"bare", "has no config.json"},
                                                        {"openai-community/gpt2", "dew-ckpt fetch"}}) {
    check_refusal(folders.run("dew-sample generate " + model), 1, {model, advice});
  }
}

TEST_CASE("a folder's missing or truncated file is named", "[interop]") {
  const Folders folders;
  for (const std::string file : {"llama/config.json", "llama/generation_config.json", "llama/tokenizer.json",
                                 "llama/model.safetensors", "ptf/weights/model.npz", "ptf/generation.json"}) {
    const std::string whole = folders.read(file);
    for (const size_t size : {size_t{0}, size_t{5}, whole.size() / 2, whole.size() - 3}) {
      folders.write(file, whole.substr(0, size));
      check_refusal(folders.run("dew-ckpt import -o out.zst " + file.substr(0, file.find('/'))), 1, {file});
    }
    folders.write(file, whole);
  }
  const auto after = [&](const std::string& command) {
    folders.change("llama", "{}");
    folders.must_run("cd changed && " + command);
    return folders.import_changed();
  };
  check_refusal(after("mv model.safetensors pytorch_model.bin"), 1, {"pytorch_model.bin", "save_pretrained"});
  check_refusal(after("rm tokenizer.json"), 1, {"tokenizer.json"});
  check_refusal(after("echo version https://git-lfs.github.com/spec/v1 > model.safetensors"), 1,
                {"git lfs pull"});
  check_refusal(after(R"(rm model.*; echo '{"weight_map":{"a":"part-2"}}' > model.safetensors.index.json)"),
                1, {"part-2"});
  check_refusal(after(R"(truncate -s -4 model.*; printf '\0\0\xc0\x7f' >> model.safetensors)"), 1,
                {"lm_head.weight", "NaN"});
  CHECK(!folders.has("out.zst"));
}

TEST_CASE("only a model with unscaled rotary positions has its context extended", "[interop]") {
  const Folders folders;
  folders.must_run("dew-ckpt import ptf --extend-context 2.5 -o long.zst");
  const Json model = folders.json("dew-ckpt info long.zst --json")["config"]["model"];
  CHECK(model["context"] == 80);
  CHECK(to_line(model["rope_scaling"]) == R"({"kind":"ntk","factor":2.5})");
  const std::string logits = "dew-sample logits --prompt 'past stone small' ";
  CHECK(folders.must_run(logits + "ptf --extend-context 2.5") == folders.must_run(logits + "long.zst"));
  CHECK(folders.must_run(logits + "ptf") != folders.must_run(logits + "long.zst"));
  check_refusal(folders.run("dew-ckpt import long.zst --extend-context 2 -o out.zst"), 2, {"already scaled"});
  check_refusal(folders.run("dew-ckpt import gpt2 --extend-context 2 -o out.zst"), 2, {"rotary"});
  check_refusal(folders.run("dew-ckpt import ptf --rope-scaling ntk -o out.zst"), 2, {"--extend-context"});
}

}  // namespace
}  // namespace dew::test
