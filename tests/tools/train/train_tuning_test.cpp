#include <cmath>

#include "support/skip.h"
#include "tools/rank_workshop.h"

// DPO and distillation, through the tools.
namespace dew::test {
namespace {

/// Also has a model, `base`, a wider one, `teacher`, the dataset `talks`, and `pairs`, which prefers "yes".
class TeachingWorkshop : public RankWorkshop {
 public:
  TeachingWorkshop() {
    std::string records;
    for (int index = 0; index < 40; ++index) {
      const std::string rejected = "no" + std::string(index % 5, 'o');
      records +=
          to_line({{"prompt", std::to_string(7 * index)}, {"chosen", "yes"}, {"rejected", rejected}}) + "\n";
    }
    write("pairs.jsonl", records);
    must_run(train("base", "--set model.context=48") + " && " +
             train("teacher", "--set model.context=48 --set model.width=64 --set train.steps=60") +
             " && dew-window preferences pairs.jsonl -t base --template plain -o pairs --ratios 0.75,0.25"
             " && dew-window chat pairs.jsonl -t base --template plain -o talks --context 48");
  }

  /// With the defaults of fine-tuning.
  static std::string tune(const std::string& folder, const std::string& options) {
    return fmt::format(
        "dew-train {} --base base --device cpu -o {} --set train.precision=fp32 --set train.steps=12 "
        "--set train.log_every=1 --set checkpoint.every=5 --set checkpoint.keep_last=9",
        options, folder);
  }

  /// As if it had been killed after step 5.
  void cut(const std::string& from, const std::string& to) const {
    must_run(fmt::format(
        "cp -r {0} {1} && rm {1}/model.* && ls -d {1}/checkpoints/* | sed '0,/000005/d' | xargs rm", from,
        to));
    REQUIRE(kept(to).back() == 5);
  }

  Json report(const std::string& command) const { return parse_json(must_run(command + " --json"), command); }
};

const std::string kLoraDpo = "dpo --data pairs";
const std::string kFullDpo = "dpo --data pairs --set train.lora=null";
const std::string kTextDistillation = "distill --data data --teacher teacher";
const std::string kChatDistillation =
    "lora --data talks --teacher teacher --set objective.teacher_weights=q4";

}  // namespace

TEST_CASE("DPO starts from its reference and learns to prefer the chosen replies") {
  const TeachingWorkshop shop;
  const Json before = shop.report("dew-sample score base --data pairs");
  for (const std::string& options : {kLoraDpo, kFullDpo, kLoraDpo + " --set train.lora.tokens=3"}) {
    INFO(options);
    shop.must_run("rm -rf run && " +
                  shop.tune("run", options + " --set checkpoint.best_metric=reward_accuracy"));
    CHECK(shop.logged("run", "train").at(1) == Approx(std::log(2)).epsilon(1e-6));
    CHECK(shop.logged("run", "val", "reward_margin").at(0) == 0);
    CHECK(shop.logged("run", "val", "reward_accuracy").at(0) == 0.5);
    CHECK(shop.logged("run", "val", "reward_accuracy").at(12) == 1);

    // The rewards are those of the base, however the run came by them.
    const Json after = shop.report("dew-sample score run --data pairs");
    for (const std::string side : {"chosen", "rejected"}) {
      const double gain = after["logprob_" + side].get<double>() - before["logprob_" + side].get<double>();
      CHECK(shop.logged("run", "val", "reward_" + side).at(12) == Approx(0.1 * gain).margin(1e-5));
    }
  }
}

TEST_CASE("DPO holds no second copy of the weights") {
  const TeachingWorkshop shop;
  const auto weights = [&](const std::string& options) {
    return shop.report(shop.tune("run", options + " --dry-run"))["memory"]["weights"];
  };
  CHECK(weights(kFullDpo) == weights("lora --data talks --set train.lora=null"));
  CHECK(weights(kLoraDpo) == weights("lora --data talks --set train.lora.tokens=0"));
}

TEST_CASE("DPO and distillation resume with the same bits") {
  const TeachingWorkshop shop;
  for (const std::string& options : {kLoraDpo, kFullDpo, kTextDistillation, kChatDistillation}) {
    INFO(options);
    shop.must_run("rm -rf whole cut && " + shop.tune("whole", options + " --threads 1"));
    shop.cut("whole", "cut");
    shop.must_run(shop.tune("cut", options + " --threads 2"));
    shop.check_same_run("whole", "cut");
  }
}

TEST_CASE("a full DPO run computes its reference once and again only if that is lost") {
  const TeachingWorkshop shop;
  shop.must_run(shop.tune("whole", kFullDpo));
  // Each launch does one piece of work, of which the first few score the reference.
  const Outcome first = shop.run(shop.tune("short", kFullDpo + " --time-limit 0.001s"));
  CHECK(first.status == 75);
  CHECK(shop.list("short/reference").size() == 1);
  shop.must_run(shop.tune("short", kFullDpo));
  shop.check_same_run("whole", "short");

  for (const char* name : {"damaged", "kept", "lost"}) shop.cut("whole", name);
  shop.must_run(
      "rm -r lost/reference && printf '\\377' | dd of=$(echo damaged/reference/train*) bs=1 seek=20 "
      "conv=notrunc");
  shop.must_run(shop.tune("damaged", kFullDpo) + " && rm -r base && " + shop.tune("kept", kFullDpo));
  shop.check_same_run("whole", "damaged");
  shop.check_same_run("whole", "kept");
  shop.must_run(shop.train("base", "--set model.context=48 --set train.seed=1"));
  check_refusal(shop.run(shop.tune("lost", kFullDpo)), 1,
                {"train.init_from", "the model that it began with"});
}

TEST_CASE("a distilled model knows its teacher by its hash and holds none of it") {
  const TeachingWorkshop shop;
  const std::string teacher = (shop / "teacher").string();
  shop.must_run(shop.tune("whole", "distill --data data --teacher " + teacher));
  const Json info = shop.report("dew-ckpt info whole");
  CHECK(info["parameters"] == shop.report("dew-ckpt info base")["parameters"]);
  CHECK(info["config"]["objective"]["teacher"] == "teacher");
  CHECK(info["config"]["objective"]["teacher_hash"].get<std::string>().size() == 64);

  shop.cut("whole", "cut");
  shop.must_run("mv teacher moved");
  check_refusal(shop.run(shop.tune("cut", "distill --data data --teacher " + teacher)), 1,
                {"objective.teacher"});
  check_refusal(shop.run(shop.tune("cut", "distill --data data --teacher base")), 1,
                {"objective.teacher", "hash"});
  shop.must_run(shop.tune("cut", "distill --data data --teacher moved") + " && rm -r moved");
  shop.check_same_run("whole", "cut");
  CHECK(shop.report("dew-sample score whole --data data")["loss"].get<double>() ==
        Approx(shop.logged("whole", "val").at(12)).epsilon(1e-5));
}

TEST_CASE("distillation blends the divergence from the teacher with the ordinary loss") {
  const TeachingWorkshop shop;
  const auto first_loss = [&](const std::string& options) {
    shop.must_run("rm -rf run && " + shop.tune("run", options + " --set model.dropout=0"));
    return shop.logged("run", "train").at(1);
  };
  for (const std::string data : {"data", "talks"}) {
    const std::string distill = "distill --data " + data + " --teacher ";
    const double plain = first_loss("lora --set train.lora=null --data " + data);
    const double divergence = first_loss(distill + "teacher --set objective.alpha=1");
    CHECK(divergence > 0.01);
    CHECK(first_loss(distill + "teacher") == Approx((plain + divergence) / 2).epsilon(1e-5));
    CHECK(first_loss(distill + "base --set objective.alpha=1") < 1e-6);
    const double in_8_bits =
        first_loss(distill + "teacher --set objective.alpha=1 --set objective.teacher_weights=q8");
    CHECK(in_8_bits != divergence);
    CHECK(in_8_bits == Approx(divergence).epsilon(0.02));
  }
}

TEST_CASE("data and teachers that do not fit the objective are refused") {
  const TeachingWorkshop shop;
  const auto refusal = [&](const std::string& options) { return shop.run(shop.tune("run", options)); };
  check_refusal(refusal("dpo --data talks"), 2, {"talks", "dew-window preferences"});
  check_refusal(refusal("dpo --data pairs --data talks"), 2, {"talks", "dew-window preferences"});
  check_refusal(refusal("lora --data pairs --set objective.kind=causal"), 2,
                {"pairs", "only objective.kind dpo"});
  check_refusal(shop.run("dew-train dpo --data pairs -o run"), 2, {"--base"});
  check_refusal(refusal("distill --data data"), 2, {"objective.teacher", "--teacher"});
  shop.must_run(shop.train("short") +
                " && dew-tokenize train book.txt -o other.json --vocab-size 290 && "
                "dew-window text book.txt -t other.json -o other --context 24");
  check_refusal(refusal("distill --data talks --teacher short --set train.batch=2"), 2, {"context of 24"});
  check_refusal(shop.run(shop.train("run", "--data other --teacher teacher")), 1,
                {"objective.teacher", "tokenizer"});
  CHECK_FALSE(shop.has("run"));
}

TEST_CASE("DPO and distillation run on ranks") {
#ifdef DEW_WITH_MPI
  const TeachingWorkshop shop;
  for (std::string options : {kLoraDpo, kFullDpo, kTextDistillation, kChatDistillation}) {
    INFO(options);
    // The chosen replies' term would bring the loss near 0, where no relative bound holds.
    options += options.starts_with("dpo") ? " --set train.batch=4 --set objective.sft_weight=0.1"
                                          : " --set train.batch=4";
    shop.must_run("rm -rf one && " + shop.tune("one", options));
    for (const char* mesh : {"", " --set mesh.fsdp=2"}) {
      shop.must_run("rm -rf two cut && " + shop.on(2) + shop.tune("two", options + mesh));
      shop.check_close("one", "two", 1e-3);
      shop.cut("two", "cut");
      shop.must_run("rm -rf cut/reference && " + shop.on(2) + shop.tune("cut", options + mesh));
      shop.check_same_run("two", "cut");
    }
  }
#else
  return skip("dew was built without MPI");
#endif
}

}  // namespace dew::test
