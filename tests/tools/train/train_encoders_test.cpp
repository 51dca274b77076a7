#include "io/image/codecs.h"
#include "tools/encoder_workshop.h"
#include "tools/stepped_job.h"

namespace dew::test {
namespace {

/// The loss of pairs, from the vectors that `embed` gives their texts. No two may share a text.
double loss_from_vectors(const std::vector<Json>& anchors, const std::vector<Json>& positives) {
  double loss = 0;
  for (size_t row = 0; row < anchors.size(); ++row) {
    const std::vector<double> anchor = anchors[row]["embedding"];
    double total = 0;
    for (size_t column = 0; column < positives.size(); ++column) {
      const std::vector<double> positive = positives[column]["embedding"];
      const double logit = 20 * std::inner_product(anchor.begin(), anchor.end(), positive.begin(), 0.0);
      total += std::exp(logit);
      loss -= row == column ? logit : 0;
    }
    loss += std::log(total);
  }
  return loss / static_cast<double>(anchors.size());
}

}  // namespace

TEST_CASE("each job of whole texts is learnt from an encoder or a decoder, in full or with an adapter") {
  const std::string kind = GENERATE("labels", "tags", "pairs", "groups", "decisions");
  const EncoderWorkshop shop;
  shop.make_decoder();
  const std::string adapter = "--set train.lora.rank=8 --set optimizer.lr=0.005" +
                              std::string(kind == "tags" ? " --set objective.pooler=none" : "");
  for (const auto& [base, options] :
       {std::pair<std::string, std::string>("bert", ""),
        {"bert", adapter},
        {"decoder", kind == "decisions" ? "--set objective.similarity=5" : ""}}) {
    INFO(kind << " from " << base << " " << options);
    const std::string budget = kind == "tags" ? " --set train.steps=300" : " --set train.steps=150";
    shop.must_run(
        "rm -rf run && " + shop.window(kind, base) + " && " +
        shop.tune(kind, "run", options + budget + " --set eval.every=0 --set checkpoint.every=0", base));
    const Json trained = shop.validation("run");
    CHECK(trained["accuracy"] >= 0.9);
    const Json scored = shop.json_lines("dew-sample score run --json --threads 1 --data " + kind).at(0);
    for (const auto& metric : trained.items()) {
      INFO(metric.key());
      // Training orders the answers before it has a temperature, and `score` after.
      if (metric.value().is_number() && scored.contains(metric.key()) && metric.key() != "aurc")
        CHECK(scored[metric.key()].get<double>() == Approx(metric.value().get<double>()).margin(1e-4));
    }
    CHECK(scored.contains("loss"));
  }
}

TEST_CASE("the shipped configs start from an encoder or a decoder, and refuse each other's data") {
  const EncoderWorkshop shop;
  shop.make_decoder();
  for (const auto& [config, kind] :
       {std::pair("classify", "tags"), {"embedder", "pairs"}, {"decision", "decisions"}}) {
    for (const char* base : {"decoder", "bert"}) {
      shop.must_run(
          shop.window(kind, base) +
          fmt::format(" && dew-train {0} --data {1} --base {2} -o {0}-{2} --set train.steps=2 --threads 1",
                      config, kind, base));
      CHECK(shop.validation(fmt::format("{}-{}", config, base))["loss"] > 0);
    }
  }
  check_refusal(shop.run("dew-train classify --data tags -o x"), 2, {"--base"});
  check_refusal(shop.run("dew-sample predict decision-bert labels.jsonl"), 1, {"decide"});
  check_refusal(shop.run("dew-train embedder --data decisions --base bert -o x"), 2, {"dew-window pairs"});
  check_refusal(shop.run("dew-train decision --data pairs --base bert -o x"), 2, {"dew-window decisions"});
  check_refusal(shop.run("dew-train classify --data pairs --base bert -o x"), 2, {"--label-column"});
  check_refusal(shop.run(shop.tune("pairs", "x", "--set train.batch=1")), 2, {"train.batch"});
  check_refusal(shop.run(shop.tune("pairs", "x", "", "decoder")), 1, {"-t decoder"});
}

TEST_CASE("a killed run on whole texts resumes to the same bits") {
  const std::string kind = GENERATE("tags", "pairs", "groups", "decisions");
  INFO(kind);
  const EncoderWorkshop shop;
  const std::string options =
      "--set model.dropout=0.1 --set train.micro_batch=1 --set train.steps=30 --set checkpoint.every=6";
  shop.must_run(shop.window(kind) + " && " + shop.tune(kind, "whole", options));
  {
    SteppedJob job(shop, shop.tune(kind, "cut", options) + " 2>log");
    job.run_until([&] { return shop.has("cut/checkpoints/step-000012.safetensors.zst"); });
    REQUIRE(!job.status());
  }
  shop.must_run(shop.tune(kind, "cut", options));
  shop.check_same_run("whole", "cut");
  CHECK(shop.validation("whole") == shop.validation("cut"));
}

TEST_CASE("neither the micro-batch nor the ranks change the negatives or the dropout of packed texts") {
  const std::string kind = GENERATE("tags", "pairs", "decisions");
  INFO(kind);
  const EncoderWorkshop shop;
  const auto tune = [&](const char* folder, const std::string& options) {
    return shop.tune(kind, folder, "--set model.dropout=0.2 --set train.batch=24 " + options);
  };
  shop.must_run(shop.window(kind) + " && " + tune("whole", "--set train.micro_batch=24") + " && " +
                tune("parts", "--set train.micro_batch=1 --set train.recompute=true") + " && " +
                tune("plain", "--set model.dropout=0"));
  shop.check_close("whole", "parts");
  CHECK(shop.logged("whole", "train").at(1) != Approx(shop.logged("plain", "train").at(1)));
#ifdef DEW_WITH_MPI
  shop.must_run(shop.on(2) + tune("ranks", "--set train.micro_batch=1"));
  shop.check_close("whole", "ranks");
  const Json whole = shop.validation("whole");
  for (const auto& metric : whole.items())
    CHECK(shop.validation("ranks")[metric.key()].get<double>() ==
          Approx(metric.value().get<double>()).margin(1e-4));
#endif
}

TEST_CASE("an embedder gives the vectors that it was trained on") {
  const auto [base, options] = GENERATE(Catch::Generators::table<std::string, std::string>(
      {{"bert", ""},
       {"bert", "--set objective.pooling=first --set train.lora.rank=2"},
       {"bert", "--set objective.prompt='query: ' --set objective.pools_prompt=false"},
       {"decoder", "--set objective.pooling=mean"},
       {"decoder", "--set objective.prompt='query: '"}}));
  INFO(base << " " << options);
  const EncoderWorkshop shop;
  if (base == "decoder") shop.make_decoder();
  shop.write("few.csv", "anchor,positive\nthe red cat,a dog\nand green,the bird is low\nthe blue 7,yes\n");
  shop.must_run(shop.window("pairs", base) + " && " + shop.tune("pairs", "run", options, base) +
                " && dew-window pairs few.csv --like run -o few --ratios 1");
  const auto vectors = [&](const std::string& column) {
    return shop.json_lines("dew-sample embed run few.csv --field " + column);
  };
  CHECK(shop.json_lines("dew-sample score run --data few --split train --json").at(0)["loss"].get<double>() ==
        Approx(loss_from_vectors(vectors("anchor"), vectors("positive"))).epsilon(1e-4));
}

TEST_CASE("an embedder reads as much of a text as it was trained on") {
  const EncoderWorkshop shop;
  shop.patch("bert/config.json", R"({"architectures": ["BertModel"]})");
  std::filesystem::create_directory(shop / "bert/1_Pooling");
  shop.write("bert/1_Pooling/config.json", R"({"pooling_mode_mean_tokens": true})");
  shop.write("bert/sentence_bert_config.json", R"({"max_seq_length": 4})");
  shop.write("two.jsonl", "{\"text\": \"the bird is a red cat\"}\n{\"text\": \"the bird is a blue dog\"}\n");
  shop.must_run(shop.window("pairs") + " --context 16 && " + shop.tune("pairs", "run"));
  const auto is_cut = [&](const std::string& model) {
    const std::vector<Json> vectors = shop.json_lines("dew-sample embed " + model + " two.jsonl");
    return vectors.at(0)["embedding"] == vectors.at(1)["embedding"];
  };
  CHECK(is_cut("bert"));
  CHECK(!is_cut("run"));
  CHECK_THAT(shop.run("dew-sample embed bert two.jsonl").err, contains("2 texts cut to the 4 tokens"));
  CHECK(shop.run("dew-sample embed run two.jsonl").err.empty());
  shop.must_run(shop.window("groups") + " && " + shop.tune("groups", "usual"));
  CHECK(is_cut("usual"));
}

TEST_CASE("a text that is alone in its class is not scored against itself") {
  const EncoderWorkshop shop;
  shop.write("mixed.csv", "text,label\nred cat,red\ngreen dog,green\nred dog,red\nblue bird,blue\n");
  shop.write("lone.csv", "text,label\nred cat,red\ngreen dog,green\n");
  shop.must_run(shop.window("groups") + " && " + shop.tune("groups", "run") +
                " && for name in mixed lone; do"
                " dew-window pairs $name.csv --label-column label --like run -o $name --ratios 1; done");
  CHECK(shop.json_lines("dew-sample score run --data mixed --split train --json").at(0)["targets"] == 2);
  check_refusal(shop.run("dew-sample score run --data lone --split train"), 1, {"holds no target"});
}

TEST_CASE("a suite's texts change no step of training") {
  const EncoderWorkshop shop;
  std::string text;
  for (int word = 0; word < 25; ++word) text += "red cat ";
  shop.write("long.csv", fmt::format("anchor,positive,negative\n{0},{0}dog,{0}bird\nred,cat,{0}\n", text));
  const std::string options = "--set train.micro_batch=1 ";
  shop.must_run(shop.window("pairs") + " && dew-window pairs long.csv --like pairs -o long --ratios 1 && " +
                shop.tune("pairs", "plain", options) + " && " +
                shop.tune("pairs", "watched",
                          options + R"(--set 'eval.suites={"long": {"data": "long", "split": "train"}}')"));
  CHECK(shop.logged("plain", "train") == shop.logged("watched", "train"));
}

TEST_CASE("a tuned base hands on how it pools and scores") {
  const auto [kind, key, value] = GENERATE(Catch::Generators::table<std::string, std::string, Json>(
      {{"labels", "pooling", "mean"}, {"pairs", "scale", 7}, {"decisions", "similarity", 3}}));
  const EncoderWorkshop shop;
  shop.must_run(shop.window(kind) + " && " +
                shop.tune(kind, "first", fmt::format("--set objective.{}={}", key, to_line(value))) + " && " +
                shop.tune(kind, "second", "", "first"));
  CHECK(shop.experiment("second")["config"]["objective"][key] == value);
}

TEST_CASE("an average of decision models does not claim a step's calibration") {
  const EncoderWorkshop shop;
  shop.must_run(shop.window("decisions") + " && " + shop.tune("decisions", "run") +
                " && dew-ckpt average run:4 run:8 run:12 -o mean.safetensors.zst");
  CHECK_THAT(shop.run("dew-sample decide run decisions.jsonl").err, !contains("not calibrated"));
  CHECK_THAT(shop.run("dew-sample decide mean.safetensors.zst decisions.jsonl").err,
             contains("not calibrated"));
}

TEST_CASE("a published model of pictures learns several labels") {
  const std::string options = GENERATE("", "--set train.lora.rank=4");
  const EncoderWorkshop shop;
  std::filesystem::create_directory(shop / "photos");
  std::string rows = "file,label\n";
  for (int index = 0; index < 64; ++index) {
    Image image({1, 9, 14, 3});
    for (int64_t at = 0; at < image.shape.size(); ++at)
      image.bytes[at] = static_cast<uint8_t>(200 * (index >> at % 3 & 1) + Random(index).below(40, at));
    shop.write(fmt::format("photos/{}.png", index), encode_png(image));
    rows += fmt::format("{}.png,", index);
    for (int bit = 0; bit < 3; ++bit)
      rows += (index >> bit & 1) == 1 ? EncoderWorkshop::kColours.at(bit) + std::string("|") : "";
    rows += "\n";
  }
  shop.write("tags.csv", rows);
  shop.must_run(
      "dew-window images photos --labels tags.csv --label-type several -o tags --ratios 0.8,0.2 && " +
      shop.tune("tags", "run", "--set train.steps=80 --set eval.every=0 --set checkpoint.every=0 " + options,
                "dinov2"));
  CHECK(shop.validation("run")["f1"] == 1);
  const std::vector<Json> labels =
      shop.json_lines("dew-sample predict run photos/{0,5}.png --json --probabilities");
  CHECK(labels.at(0)["label"] == "");
  CHECK(labels.at(1)["label"] == "blue|red");
  CHECK(labels.at(1)["label=red"].get<double>() + labels.at(1)["label=blue"].get<double>() > 1);
}

}  // namespace dew::test
