#include <ranges>
#include <set>

#include "tools/encoder_workshop.h"

namespace dew::test {
namespace {

void check_probabilities(const Json& row, const Json& expected) {
  for (size_t label = 0; label < expected.size(); ++label)
    CHECK(row.at(std::string("label=") + EncoderWorkshop::kColours.at(label)) ==
          Approx(expected[label].get<double>()).margin(1e-5));
}

/// Without the keys that say where each came from.
std::vector<Json> results_of(const EncoderWorkshop& shop, const std::string& command) {
  std::vector<Json> rows = shop.json_lines(command);
  for (Json& row : rows) {
    for (const char* key : {"source", "index", "document"}) row.erase(key);
  }
  return rows;
}

void make_trunk(const EncoderWorkshop& shop) {
  shop.must_run("cp -r bert trunk");
  shop.patch("trunk/config.json", R"({"architectures": ["BertModel"]})");
}

}  // namespace

TEST_CASE("published encoders give what transformers gives, from the raw text or picture") {
  const EncoderWorkshop shop;
  make_trunk(shop);
  const Json expected = shop.expected();
  std::string lines;
  for (const Json& one : expected["texts"]) lines += to_line({{"text", one["text"]}}) + "\n";
  shop.write("in.jsonl", lines);
  const std::vector<Json> labels = shop.json_lines("dew-sample predict bert in.jsonl --json --probabilities");
  const std::vector<Json> vectors = shop.json_lines("dew-sample embed trunk in.jsonl");
  for (size_t index = 0; index < expected["texts"].size(); ++index) {
    check_probabilities(labels.at(index), expected["texts"][index]["probabilities"]);
    const Json& mean = expected["texts"][index]["mean"];
    for (size_t at = 0; at < mean.size(); ++at)
      CHECK(vectors.at(index)["embedding"].at(at) == Approx(mean[at].get<double>()).margin(1e-5));
  }
  check_probabilities(shop.json_lines("dew-sample predict dinov2 picture.png --json --probabilities").at(0),
                      expected["picture"]);
  check_refusal(shop.run("dew-sample predict trunk in.jsonl"), 1, {"no labels", "classify"});
  check_refusal(shop.run("dew-sample generate trunk --prompt cat"), 1, {"trunk"});
}

TEST_CASE("a text gets the same bits alone, in any batch and on any number of threads") {
  const EncoderWorkshop shop;
  make_trunk(shop);
  std::string lines;
  for (uint64_t index = 0; index < 150; ++index) {
    std::string text;
    for (uint64_t word = 0; word <= Random(index).below(index % 5 == 0 ? 70 : 9, 0); ++word)
      text += fmt::format("{} ", Random(index).below(10, 1 + word));
    lines += to_line({{"text", text}}) + "\n";
  }
  shop.write("in.jsonl", lines);
  shop.must_run("tac in.jsonl >back.jsonl && sed -n 78p in.jsonl >one.jsonl");
  for (const char* command : {"embed trunk", "predict bert --json --probabilities"}) {
    std::set<Json> by_format;
    for (const char* format : {"f32", "bf16", "q8", "q4", "q8 --activations rounded"}) {
      const std::string start = fmt::format("dew-sample {} --weights {} ", command, format);
      INFO(start);
      const std::vector<Json> all = results_of(shop, start + "in.jsonl --threads 1");
      REQUIRE(all.size() == 150);
      CHECK(
          std::ranges::equal(all, results_of(shop, start + "back.jsonl --threads 3") | std::views::reverse));
      CHECK(results_of(shop, start + "one.jsonl --threads 2").at(0) == all[77]);
      by_format.insert(all[77]);
    }
    CHECK(by_format.size() >= 4);
  }
}

TEST_CASE("a prompt goes before each text, by its words or by its name") {
  const EncoderWorkshop shop;
  make_trunk(shop);
  const auto vector = [&](const std::string& text, const std::string& options = "") {
    return shop.json_lines(fmt::format("printf '{}' | dew-sample embed trunk {}", text, options))
        .at(0)["embedding"];
  };
  const Json plain = vector("the cat");
  const Json asked = vector("query: the cat");
  CHECK(plain != asked);
  CHECK(vector("the cat", "--prompt 'query: '") == asked);
  check_refusal(shop.run("echo a | dew-sample embed trunk --prompt-name query"), 2, {"no prompt", "query"});

  std::filesystem::create_directory(shop / "trunk/1_Pooling");
  shop.write("trunk/modules.json", R"([{"path": "", "type": "sentence_transformers.models.Transformer"},
                                       {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}])");
  shop.write("trunk/1_Pooling/config.json", R"({"pooling_mode_mean_tokens": true})");
  shop.write("trunk/config_sentence_transformers.json",
             R"({"prompts": {"query": "query: ", "document": ""}, "default_prompt_name": "query"})");
  CHECK(vector("the cat") == asked);
  CHECK(vector("the cat", "--prompt-name query") == asked);
  CHECK(vector("the cat", "--prompt-name document") == plain);
  CHECK(vector("the cat", "--prompt ''") == plain);
  check_refusal(shop.run("echo a | dew-sample embed trunk --prompt-name passage"), 2,
                {"passage", "document"});
  check_refusal(shop.run("echo a | dew-sample embed bert --prompt a"), 2, {"--prompt"});
}

TEST_CASE("an encoder that dew would run differently is refused by the cause") {
  const EncoderWorkshop shop;
  const std::string bert = "bert/config.json";
  const std::string dinov2 = "dinov2/config.json";
  const std::string processor = "dinov2/preprocessor_config.json";
  const std::vector<std::array<std::string, 3>> faults = {
      {bert, R"({"position_embedding_type": "relative_key"})", "position_embedding_type"},
      {bert, R"({"is_decoder": true})", "is_decoder"},
      {bert, R"({"hidden_act": "mish"})", "hidden_act"},
      {bert, R"({"num_attention_heads": 5})", "heads (5)"},
      {bert, R"({"num_hidden_layers": 2})", "layer.1"},
      {bert, R"({"intermediate_size": 48})", "intermediate.dense"},
      {bert, R"({"vocab_size": 20})", "do not belong together"},
      {bert, R"({"id2label": {"1": null}})", "no name for 1"},
      {bert, R"({"id2label": {"2": null}})", "classifier"},
      {bert, R"({"problem_type": "regression"})", "several numbers"},
      {dinov2, R"({"use_swiglu_ffn": true})", "use_swiglu_ffn"},
      {dinov2, R"({"num_channels": 4})", "4 channels"},
      {dinov2, R"({"image_size": 24})", "position_embeddings"},
      {processor, R"({"image_processor_type": "CLIPImageProcessor"})", "CLIPImageProcessor"},
      {processor, R"({"do_resize": false})", "do_resize"},
      {processor, R"({"do_center_crop": false})", "size"},
      {processor, R"({"resample": 1})", "resample"},
      {processor, R"({"crop_size": {"width": 8}})", "squares"},
      {processor, R"({"crop_size": {"height": 10, "width": 10}})", "multiple"},
      {processor, R"({"size": {"longest_edge": 30}})", "longest_edge"},
      {processor, R"({"image_std": [0, 1, 1]})", "image_std"}};
  for (const auto& [file, changes, cause] : faults) {
    INFO(file << " with " << changes);
    const std::string intact = shop.read(file);
    shop.patch(file, changes);
    check_refusal(shop.run(file == bert ? "dew-sample predict bert labels.jsonl"
                                        : "dew-sample predict dinov2 picture.png"),
                  1, {cause});
    shop.write(file, intact);
  }
  check_refusal(shop.run("rm " + processor + " && dew-sample predict dinov2 picture.png"), 1,
                {"preprocessor_config.json"});
  check_refusal(shop.run("rm bert/vocab.txt && dew-sample predict bert labels.jsonl"), 1, {"tokenizer"});
}

TEST_CASE("results line up with the rows of a sheet that has empty ones") {
  const std::string command = GENERATE("predict bert --json", "embed trunk");
  const EncoderWorkshop shop;
  make_trunk(shop);
  shop.write("clean.jsonl", "{\"text\": \"red cat\"}\n{\"text\": \"\"}\n{\"text\": \"blue dog\"}\n");
  const std::vector<Json> expected = results_of(shop, "dew-sample " + command + " clean.jsonl");
  REQUIRE(expected.size() == 3);
  for (const char* sheet : {"text\r\nred cat\r\n\r\nblue dog\r\n\r\n", "text\nred cat\n \nblue dog",
                            "id,text\n1,red cat\n,\n\n3,blue dog\n\n"}) {
    INFO(sheet);
    shop.write("sheet.csv", sheet);
    CHECK(results_of(shop, "dew-sample " + command + " sheet.csv") == expected);
  }
}

TEST_CASE("a table in a pipe or a text file is not taken for one text") {
  const std::string command = GENERATE("dew-sample predict bert --json", "dew-sample embed trunk");
  const EncoderWorkshop shop;
  make_trunk(shop);
  shop.write("sheet.txt", "id\t\"text\"\r\n1\tred cat\r\n2\tblue dog\r\n");
  check_refusal(shop.run(command + " <sheet.txt"), 1, {"stdin", "--input-format csv"});
  check_refusal(shop.run(command + " sheet.txt"), 1, {"sheet.txt", "--input-format csv"});
  CHECK(shop.json_lines(command + " --input-format tsv <sheet.txt").size() == 2);
  CHECK(shop.json_lines(command + " --input-format text <sheet.txt").size() == 1);
  shop.write("prose.txt", "text, and more\nof it\n");
  CHECK(shop.json_lines(command + " prose.txt").size() == 1);
}

TEST_CASE("labels that may be several are not made classes unasked") {
  const std::string joined = GENERATE("red|cat", "red; cat", R"("['red', 'cat']")");
  const EncoderWorkshop shop;
  shop.write("tags.csv", "text,tags\nred cat," + joined + "\nred dog,red\nblue,blue\nred,red\n");
  const std::string window = "dew-window text tags.csv --label-column tags -t bert --ratios 1 -o tags";
  check_refusal(shop.run(window), 1, {"--label-type several"});
  shop.must_run(window + " --label-type several && " + window + " --label-type class");
}

}  // namespace dew::test
