// What reaches a terminal, or a file that is made to be shared.
#include <string>

#include "tools/training_workshop.h"

namespace dew::test {

TEST_CASE("no control character in a file's name or content reaches a terminal") {
  const TrainingWorkshop shop;
  const std::string hostile =
      "a\x1b[2J\xc2\x9b"
      "31m\x7f\r!";
  const std::string spelled = R"(a\x1b[2J\u009b31m\u007f\x0d!)";
  shop.write(hostile + ".txt", hostile);
  CHECK_THAT(shop.run("dew-ckpt info a*.txt").err, contains(spelled + ".txt"));

  shop.must_run("dew-tokenize encode -t tok.json a*.txt >ids");
  CHECK(shop.must_run("dew-tokenize decode -t tok.json ids").starts_with(hostile));
  CHECK(shop.must_run("script -qec 'dew-tokenize decode -t tok.json ids' /dev/null").starts_with(spelled));
}

TEST_CASE("what is made to be shared holds no absolute path") {
  const TrainingWorkshop shop;
  const std::string prefix = GENERATE("", "$PWD/");
  shop.must_run(shop.train("base") + " && dew-train lora --set train.steps=2 --base " + prefix +
                "base --data " + prefix + "data --set eval.suites.again=" + prefix + "data -o " + prefix +
                "run");
  shop.must_run("dew-train distill --set train.steps=1 --base base --data data -o taught --teacher " +
                prefix + "base");
  shop.must_run(
      "mkdir out && cp taught/report.html out/taught.html && dew-ckpt copy run:2 --weights-only -o "
      "out/adapter.safetensors && "
      "dew-ckpt merge run -o out/merged.safetensors && zstd -d run/model.safetensors.zst -o out/model && "
      "dew-ckpt report $PWD/run $PWD/base -o out/both.html && cp -r run/report.html run/tensorboard out");
  CHECK(shop.run("grep -rlF -e \"$PWD\" -e dew-train out").out.empty());

  // An adapter still finds its base: from any folder, when both move, and when its run moves alone.
  shop.must_run("cd / && dew-ckpt diff $OLDPWD/out/adapter.safetensors $OLDPWD/run");
  shop.must_run("mkdir far && mv run far && cd far && dew-ckpt diff run:2 run");
  shop.must_run("mv base out far && cd far/run && dew-ckpt diff ../out/adapter.safetensors .");
}

}  // namespace dew::test
