#include <nlohmann/json.hpp>

#include "support/language_models.h"
#include "support/refusal.h"
#include "tools/ckpt/mock_hub.h"

// Which files dew-ckpt fetch takes.
namespace dew::test {

TEST_CASE("fetch: a model opens as it did before its upload", "[fetch]") {
  MockHub hub;
  save_random_model(hub / "model.zst", R"({"layers":1,"width":32,"heads":4,"context":16})");
  hub.must_run("dew-ckpt export model.zst --format hf -o uploaded");
  for (const std::string& name : hub.list("uploaded")) hub.files[name] = hub.read("uploaded/" + name);

  const Outcome outcome = hub.fetch();
  CHECK(outcome.out == "out\n");
  CHECK_THAT(outcome.err, contains("at commit aaaaaaaaaaaa") && !contains("warning"));
  CHECK(hub.fetched() == hub.list("uploaded"));
  CHECK(hub.run("dew-ckpt diff out model.zst").status == 0);

  const Json result = hub.json_lines(hub.command("acme/tiny -o a/b/ --revision refs/pr/1 --json")).at(0);
  CHECK(result["commit"] == hub.commit);
  CHECK(result["files"].get<FileNames>() == hub.fetched("a/b"));
  CHECK(result["downloaded_bytes"] == result["bytes"]);
  CHECK(hub.fetch("acme/tiny -o quiet --quiet").err.empty());
}

TEST_CASE("fetch: takes only the files that dew reads, from every page of the listing", "[fetch]") {
  MockHub hub;
  hub.files_per_page = 4;
  hub.files.erase("model.safetensors");
  hub.files["model.safetensors.index.json"] =
      R"({"weight_map":{"a":"part #1?.safetensors","b":"./part-2.safetensors","c":"part-2.safetensors"}})";
  hub.files["modules.json"] = R"([{"path":""},{"path":"2_Dense"},{"path":"../onnx"}])";
  hub.files["added_tokens.json"] = "";
  for (const char* name :
       {"part #1?.safetensors", "part-2.safetensors", "generation_config.json", "tokenizer_config.json",
        "special_tokens_map.json", "chat_template.jinja", "additional_chat_templates/tools.jinja",
        "1_Pooling/config.json", "2_Dense/config.json", "2_Dense/model.safetensors",
        "preprocessor_config.json", "sentence_bert_config.json", "config_sentence_transformers.json"}) {
    hub.files[name] = name;
  }
  FileNames wanted;
  for (const auto& [name, content] : hub.files) wanted.push_back(name);
  for (const char* name : {"README.md", "consolidated.safetensors", "original/model.safetensors",
                           "onnx/config.json", "onnx/model.onnx", "pytorch_model.bin", "part-3.safetensors",
                           "model-q8_0.gguf", "tokenizer.model", "vocab.json", "merges.txt", "vocab.txt",
                           "2_Dense/pytorch_model.bin", "additional_chat_templates/\x1b[2J.jinja"}) {
    hub.files[name] = name;
  }
  hub.must_run(hub.command());
  CHECK(hub.fetched() == wanted);
  CHECK(hub.take_downloads().size() == wanted.size() - 1);  // the empty file needs no request
}

TEST_CASE("fetch: knows the other layouts of a folder", "[fetch]") {
  MockHub hub;
  SECTION("a tokenizer in older files") {
    hub.files.erase("tokenizer.json");
    hub.files["vocab.json"] = hub.files["merges.txt"] = hub.files["vocab.txt"] =
        hub.files["tokenizer.model"] = "the same content";
    hub.must_run(hub.command());
    CHECK(hub.fetched() == FileNames{"config.json", "merges.txt", "model.safetensors", "tokenizer.model",
                                     "vocab.json", "vocab.txt"});
  }
  SECTION("weights that the config names, of an architecture that dew lacks") {
    hub.files["config.json"] = R"({"model_type":"novel","transformers_weights":"w/all.safetensors"})";
    hub.files["w/all.safetensors"] = "weights";
    CHECK_THAT(hub.fetch().err, contains("warning: dew will not open") && contains("novel"));
    CHECK(hub.fetched() == FileNames{"config.json", "tokenizer.json", "w/all.safetensors"});
  }
  SECTION("an adapter beside its base's config") {
    hub.files.erase("model.safetensors");
    hub.files.insert(
        {{"adapter_config.json", "{ }"}, {"adapter_model.safetensors", "a"}, {"adapter_model.bin", "b"}});
    hub.must_run(hub.command());
    CHECK(hub.fetched() == FileNames{"adapter_config.json", "adapter_model.safetensors", "tokenizer.json"});
  }
}

TEST_CASE("fetch: chooses one GGUF model with all its parts", "[fetch]") {
  MockHub hub;
  check_refusal(hub.fetch("acme/tiny -o out --file q8_0"), 2, {"--file", "has none"});
  hub.files.erase("model.safetensors");
  hub.files.insert({{"m-F16.gguf", "half"}, {"mmproj-m-F16.gguf", "projector"}});
  CHECK(hub.fetch().out == "out/m-F16.gguf\n");
  CHECK(hub.fetched() == FileNames{"m-F16.gguf"});

  const FileNames parts = {"big/m-Q8_0-00001-of-00002.gguf", "big/m-Q8_0-00002-of-00002.gguf"};
  hub.files.insert({{parts[0], "one"},
                    {parts[1], "two"},
                    {"m-BF16.gguf", "brain"},
                    {"m-Q6_K-00001-of-00002.gguf", "cut"}});
  hub.take_downloads();
  check_refusal(hub.fetch(), 2, {"4 GGUF models", "--file", parts[0] + " (6 B), m-BF16.gguf (5 B)"});
  check_refusal(hub.fetch("acme/tiny -o out --file q4_0"), 2, {"has no \"q4_0\"", "m-F16.gguf"});
  check_refusal(hub.fetch("acme/tiny -o out --file q6_k"), 1, {"one of 2 parts", "has 1"});
  CHECK(hub.take_downloads().empty());
  CHECK(hub.fetch("acme/tiny -o out --file f16").out == "out/m-F16.gguf\n");
  for (const std::string& choice : {std::string("q8_0"), parts[1]}) {
    CHECK(hub.fetch("acme/tiny -o out --file " + choice).out == "out/" + parts[0] + "\n");
    CHECK(hub.fetched() == parts);
  }
}

TEST_CASE("fetch: refuses a repository without readable weights before any large download", "[fetch]") {
  MockHub hub;
  hub.files.erase("model.safetensors");
  check_refusal(hub.fetch(), 1, {"acme/tiny: has no weights that dew reads", "GGUF"});
  hub.files["pytorch_model.bin"] = "pickle";
  check_refusal(hub.fetch(), 1, {"only pickles", "save_pretrained"});
  hub.files["a.safetensors"] = "weights";
  check_refusal(hub.fetch(), 1, {"its safetensors are not"});
  const auto with_shard = [&](const std::string& name) {
    hub.files["model.safetensors.index.json"] = R"({"weight_map":{"a":"a.safetensors","b":)" + name + "}}";
    return hub.fetch();
  };
  check_refusal(with_shard(R"("b.safetensors")"), 1,
                {"index.json", "b.safetensors", "not in the repository"});
  check_refusal(with_shard(R"("../a.safetensors")"), 1, {"not in the repository"});
  check_refusal(with_shard(R"("pytorch_model.bin")"), 1, {"not safetensors"});
  check_refusal(with_shard("7"), 1, {"weight_map"});
  for (const std::string& name : hub.take_downloads()) CHECK(name.ends_with(".json"));
  CHECK(hub.list().empty());
}

TEST_CASE("fetch: no name from the server leaves the folder", "[fetch]") {
  MockHub hub;
  hub.files = {{GENERATE("../m.gguf", "a/../../m.gguf", "/m.gguf", "./m.gguf"), "weights"}};
  check_refusal(hub.fetch("acme/tiny -o deep/out"), 1, {"m.gguf", "not in the repository"});
  CHECK(hub.list().empty());
}

TEST_CASE("fetch: only this command loads libcurl", "[fetch]") {
  const MockHub hub;
  CHECK_THAT(hub.must_run("ldd $(type -P dew-{ckpt,sample,tokenize,train,window})"), !contains("libcurl"));
  hub.must_run("mkdir bin && cp \"$(type -P dew-ckpt)\" bin");
  check_refusal(hub.run("PATH=$PWD/bin:$PATH; " + hub.command()), 1, {"libdew-curl.so", "libcurl"});
}

}  // namespace dew::test
