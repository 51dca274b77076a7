#include "io/file/base64.h"
#include "tools/image_workshop.h"

namespace dew::test {
namespace {

double share_labelled(const ImageWorkshop& shop, const std::string& inputs, const std::string& label) {
  const std::vector<Json> rows = shop.json_lines("dew-sample predict judge --json " + inputs);
  return static_cast<double>(
             std::ranges::count_if(rows, [&](const Json& row) { return row["label"] == label; })) /
         static_cast<double>(rows.size());
}

}  // namespace

TEST_CASE("a classifier of images learns and reports and predicts") {
  const ImageWorkshop shop;
  shop.must_run("mv photos/top 'photos/=<b>' && dew-window images photos -o data --ratios 0.8,0.2 && " +
                shop.train("judge", "--set checkpoint.keep_best=1 --set checkpoint.best_metric=accuracy"));
  const Json scores = shop.validation("judge");
  CHECK(scores["accuracy"] == 1);
  const Json& matrix = scores["confusion"];
  CHECK(matrix[0][0].get<int>() + matrix[1][1].get<int>() + matrix[2][2].get<int>() ==
        shop.info("data")["splits"]["val"]["items"]);
  CHECK_THAT(shop.read("judge/report.html"), contains("Confusion") && contains("<th>=&#60;b&#62;</th>"));
  CHECK(shop.json_lines("dew-sample score judge --data data --json").at(0)["confusion"] == matrix);

  const Json row =
      shop.json_lines("dew-sample predict judge photos/left/0.png --json --probabilities --top 4").at(0);
  CHECK(row["label"] == "left");
  CHECK(row["probability"] == row["label=left"]);
  CHECK(row["label=left"].get<double>() + row["label=right"].get<double>() +
            row["label==<b>"].get<double>() ==
        Approx(1));
  CHECK(row["label_top4"].is_null());
  CHECK_THAT(shop.must_run("dew-sample predict judge <'photos/=<b>/2.png'"), contains(",0,'=<b>,"));

  check_refusal(shop.run("dew-sample predict judge photos --steps 3"), 2, {"--steps", "images"});
  check_refusal(shop.run("dew-sample generate judge -o x.png"), 1, {"diffusion"});
  check_refusal(shop.run("dew-ckpt export judge --format hf -o x"), 1, {"model of images"});
  check_refusal(shop.run("dew-sample predict judge book.txt"), 1, {"book.txt", "no PNG"});
}

TEST_CASE("new images are fitted as those of the training were") {
  const ImageWorkshop shop;
  shop.must_run("dew-window images photos -o padded --size 8 --fit pad && " +
                shop.train("run", "--data padded"));
  shop.write("wide.png", encode_png(Image({1, 8, 24, 1}, 200)));
  const auto predicted = [&](const std::string& options) {
    return shop.must_run("dew-sample predict run wide.png " + options);
  };
  CHECK(predicted("") == predicted("--fit pad"));
  CHECK(predicted("") != predicted("--fit crop"));
  shop.must_run("dew-window images photos -o more --like run");
  CHECK(shop.info("more")["schema"]["fit"] == "pad");
  CHECK(shop.run("dew-sample score run --data data").status == 0);
}

TEST_CASE("a number is learnt and predicted in its own units") {
  const ImageWorkshop shop;
  std::string labels = "file,size\n";
  for (int index = 0; index < 90; ++index)
    labels += fmt::format("{}.png,{}.5\n", index, 1000 + 10 * (index % 3));
  shop.write("sizes.csv", labels);
  shop.must_run("dew-window images photos --labels sizes.csv -o data && " + shop.train("run"));
  CHECK(shop.validation("run")["mae"] < 1);
  CHECK(shop.json_lines("dew-sample predict run photos/top/2.png --json").at(0)["label"] ==
        Approx(1020.5).margin(2));
}

TEST_CASE("diffusion draws the class or the caption that is asked for") {
  const ImageWorkshop shop;
  shop.must_run(shop.train("judge"));
  const auto [settings, steering] = GENERATE(Catch::Generators::table<std::string, std::string>(
      {{"", "--solver heun --class "},
       {"--set objective.process=cosine --set objective.prediction=noise --set objective.min_snr=5",
        "--solver ddim --class "},
       {"--set model.patch=8", "--class "},  // more values in a patch than the model is wide
       {"--set objective.process=cosine --set objective.caption_layers=1 --data captioned",
        "--prompt 'a bar at the '"}}));
  INFO(settings);
  std::string captions = "file,caption\n";
  for (int index = 0; index < 90; ++index)
    captions += fmt::format("{}.png,a bar at the {}\n", index, ImageWorkshop::kBars.at(index % 3));
  shop.write("captions.csv", captions);
  shop.must_run("dew-window images photos --labels captions.csv -o captioned && " +
                shop.train("run",
                           "--set objective.kind=diffusion --set train.steps=400 --set eval.every=200 --set "
                           "checkpoint.every=0 --set train.micro_batch=12 " +
                               settings));
  for (const std::string name : ImageWorkshop::kBars) {
    shop.must_run(fmt::format("dew-sample generate run {}{} --count 10 -o drawn.npy", steering, name));
    CHECK(share_labelled(shop, "drawn.npy", name) >= 0.9);
  }
  if (steering.starts_with("--prompt")) {
    shop.must_run("dew-sample generate run --prompt left --prompt top --count 3 -o grid.png");
    CHECK(shop.shape_of("grid.png") == ImageShape{1, 18, 28, 1});
    check_refusal(shop.run(R"(echo '{"prompt": "top", "seed": 1}' | dew-sample generate run --prompts -)"), 1,
                  {"line 1", "seed"});
  }
  const std::string png = shop.json_lines("cat run/previews.jsonl").at(1)["png"];
  CHECK(decode_png(from_base64(png).value(), "preview").shape.height == 38);
  CHECK_THAT(shop.read("run/report.html"), contains("data:image/png;base64," + png));
}

TEST_CASE("a drawing depends on its seed and number and not on its company") {
  const ImageWorkshop shop;
  shop.must_run(shop.train("run", "--set objective.kind=diffusion"));
  const auto drawn = [&](const std::string& options) {
    shop.must_run("dew-sample generate run --class top --steps 3 -o drawn.npy " + options);
    return shop.read("drawn.npy").substr(kNpyHeaderBytes);
  };
  const std::string many = drawn("--count 600");
  CHECK(drawn("--count 2 --threads 1") == many.substr(0, 128));
  CHECK(many.substr(0, 64) != many.substr(size_t{512} * 64, 64));
  for (const char* other : {"--seed 1", "--guidance 1", "--solver heun"})
    CHECK(drawn(other) != many.substr(0, 64));

  shop.must_run("dew-sample generate run --class top --class left --count 3 >grid.png");
  CHECK(shop.shape_of("grid.png") == ImageShape{1, 18, 28, 1});
  check_refusal(shop.run("dew-sample generate run --grid-columns 2 -o x.npy"), 2, {"--grid-columns", ".npy"});
  check_refusal(shop.run("dew-sample generate run --strip -o x.png"), 2, {"--strip", "clips"});
  CHECK_THAT(
      shop
          .run(shop.train(
              "other",
              "--dry-run --set objective.kind=diffusion --set model.patch=8 --set objective.prediction=v"))
          .err,
      contains("stay noisy"));
  check_refusal(shop.run("dew-sample generate run --class tpo"), 2, {"tpo", "top"});
  check_refusal(shop.run("dew-sample generate run --prompt top"), 2, {"--class"});
  check_refusal(shop.run("dew-sample generate run --top-k 3"), 2, {"--top-k", "images"});
  check_refusal(shop.run("dew-sample predict run photos"), 1, {"no labels"});
  check_refusal(shop.run(shop.train("other", "--set objective.kind=diffusion --set eval.prompts=tpo")), 2,
                {"eval.prompts", "tpo"});
}

TEST_CASE("clips train and come out as an animation or a strip") {
  const ImageWorkshop shop;
  shop.write_clips("clips.npy", 30, 3);
  shop.must_run("dew-window images clips.npy -o data && " + shop.train("run", "--set train.steps=4") +
                " && dew-sample generate run --count 2 -o moving.png && dew-sample generate run --count 2 "
                "--strip -o strip.png");
  CHECK_THAT(shop.read("moving.png"), contains("acTL"));
  CHECK(shop.shape_of("moving.png") == ImageShape{1, 8, 18, 1});
  CHECK(shop.shape_of("strip.png") == ImageShape{1, 18, 28, 1});
  check_refusal(shop.run("dew-window images clips.npy photos/top/2.png -o out"), 1, {"2.png", "frames"});
}

TEST_CASE("JEPA is probed and embeds and starts a classifier") {
  const ImageWorkshop shop;
  shop.must_run(shop.train(
      "run",
      "--set objective.kind=jepa --set checkpoint.keep_best=1 --set checkpoint.best_metric=accuracy/knn"));
  const Json scores = shop.validation("run");
  CHECK(scores["accuracy/linear"] == 1);
  CHECK(scores["accuracy/knn"] == 1);
  CHECK(scores["feature_spread"] > 0.1);
  CHECK(shop.json_lines("dew-sample score run --data data --json").at(0)["feature_rank"] ==
        Approx(scores["feature_rank"].get<double>()));
  shop.must_run("dew-sample embed run photos -o features.npy");
  CHECK_THAT(shop.read("features.npy"), contains("'shape': (90, 32)"));

  shop.must_run(shop.train(
      "frozen",
      "--set train.init_from=run --set train.steps=1 --set optimizer.lr=0 --set optimizer.adamw_lr=0"));
  CHECK(shop.must_run("dew-sample embed frozen photos/top") ==
        shop.must_run("dew-sample embed run photos/top"));
  shop.must_run("dew-window images photos -o larger --size 12");
  check_refusal(shop.run(shop.train("other", "--data larger --set train.init_from=run")), 1,
                {"8x8", "12x12"});
  check_refusal(shop.run(shop.train("other", "--set objective.kind=jepa --set train.ema=0")), 2,
                {"train.ema", "teacher"});
}

TEST_CASE("every objective of images resumes to the same bits and agrees across ranks") {
  const ImageWorkshop shop;
  const std::string kind = GENERATE("supervised", "diffusion", "jepa");
  const std::string settings =
      "--set model.dropout=0.1 --set objective.flip=true --set objective.shift=1 --set train.ema=0.9 --set "
      "objective.kind=" +
      kind;
  shop.must_run(shop.train("whole", settings));
  shop.must_run("cp -r whole cut && rm cut/model.safetensors.zst cut/checkpoints/step-0000{50,60}.* && " +
                shop.train("cut", settings + " --threads 1"));
  shop.check_same_run("whole", "cut");
  shop.must_run("dew-train " + kind + " --data data -o shipped --set train.steps=1");
#ifdef DEW_WITH_MPI
  for (const char* mesh : {"", " --set mesh.fsdp=2"}) {
    shop.must_run("rm -rf ranks && " + ImageWorkshop::on(2) +
                  shop.train("ranks", settings + mesh + " --threads 1"));
    CHECK(shop.logged("ranks", "train").at(5) == Approx(shop.logged("whole", "train").at(5)).epsilon(1e-3));
    CHECK(shop.validation("ranks").size() == shop.validation("whole").size());
    CHECK(shop.validation("ranks")["targets"] == shop.validation("whole")["targets"]);
  }
#endif
}

TEST_CASE("labelled text is learnt from nothing or from a language model") {
  const TrainingWorkshop shop;
  std::string rows;
  for (int index = 0; index < 200; ++index)
    rows += to_line({{"text", fmt::format("{} was {}", index * 37, index % 2 == 0 ? "good" : "bad")},
                     {"liked", index % 2 == 0}}) +
            "\n";
  shop.write("reviews.jsonl", rows);
  shop.must_run(shop.train("base") +
                " && dew-window text reviews.jsonl --label-column liked -t base -o reviews --context 16");
  const bool is_pretrained = GENERATE(false, true);
  shop.must_run(shop.train("run", std::string("--data reviews --set train.steps=60 ") +
                                      (is_pretrained ? "--set train.init_from=base" : "")));
  CHECK(shop.experiment("run")["final_metrics"]["val"]["accuracy"] == 1);
  CHECK(shop.experiment("run")["config"]["objective"]["causal"] == is_pretrained);
  CHECK(shop.json_lines("dew-sample predict run reviews.jsonl --json").at(199)["label"] == "false");
  CHECK(shop.json_lines("printf '5 was bad|7 was good' | dew-sample predict run --separator '|' --json")
            .at(1)["label"] == "true");
  if (!is_pretrained) return;

  shop.must_run(shop.train("frozen",
                           "--data reviews --set train.init_from=base --set train.steps=1 --set "
                           "optimizer.lr=0 --set optimizer.adamw_lr=0"));
  const Json theirs = shop.json_lines("printf 'The end' | dew-sample embed base --eos").at(0)["embedding"];
  const Json ours = shop.json_lines("printf 'The end' | dew-sample embed frozen").at(0)["embedding"];
  for (size_t at = 0; at < 32; ++at)
    CHECK(ours.at(at).get<double>() == Approx(theirs.at(at).get<double>()).margin(1e-4));
  shop.write("gap.jsonl", rows + R"({"text": "no verdict"})");
  check_refusal(shop.run("dew-window text gap.jsonl --label-column liked -t base -o x --context 16"), 1,
                {"line 201", "no label"});
  shop.write("gap.jsonl", rows + R"({"liked": true})");
  check_refusal(shop.run("dew-window text gap.jsonl --label-column liked -t base -o x --context 16"), 1,
                {"line 201", "no text"});
  CHECK_THAT(shop.run("dew-sample predict run gap.jsonl").err, contains("1 text") && contains("empty"));
  shop.must_run(
      "dew-window text reviews.jsonl --label-column liked --classes True,False -t base -o x --context 16");
  check_refusal(shop.run(shop.train("other", "--data reviews --set objective.kind=jepa")), 2,
                {"dew-window images"});
  check_refusal(shop.run(shop.train("other", "--set objective.kind=supervised")), 2, {"--label-column"});
  check_refusal(shop.run(shop.train("other", "--data reviews --set model.context=8")), 2,
                {"model.context", "16"});
  check_refusal(shop.run("dew-train events --data reviews -o other"), 2, {"supervised", "causal"});
  // An adapter that learns nothing keeps its base's head.
  shop.must_run(
      "dew-train lora --data reviews --base run -o adapted --set train.steps=1 --set optimizer.lr=0 --set "
      "optimizer.adamw_lr=0");
  CHECK(shop.experiment("adapted")["final_metrics"]["val"]["accuracy"] == 1);
  const std::string stored = "$DEW_SOURCE/tests/data/releases/0.1/";
  for (const std::string& pair :
       {"reviews --base " + stored + "runs/table", stored + "data/images --base run"})
    check_refusal(shop.run("dew-train supervised -o other --data " + pair), 1, {"give another base"});

  // The classifier alone is enough to make more data for it.
  for (const std::string options : {"--like run", "-t run --context 16"}) {
    shop.must_run("dew-window text reviews.jsonl --label-column liked -o more " + options);
    CHECK(shop.json_lines("dew-window info more --json").at(0)["fingerprint"] ==
          shop.json_lines("dew-window info reviews --json").at(0)["fingerprint"]);
  }
  shop.must_run("dew-train supervised --data reviews --base base -o other");
  CHECK(shop.experiment("other")["config"]["model"] == shop.experiment("base")["config"]["model"]);
}

}  // namespace dew::test
