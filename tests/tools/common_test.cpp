#include <filesystem>

#include "support/paths.h"
#include "support/refusal.h"

namespace dew::test {

TEST_CASE("an unknown word gets a suggestion only where one is near") {
  const Scratch scratch;
  CHECK_THAT(scratch.run("dew-sample generate run --temprature=1").err,
             contains("did you mean '--temperature'?"));
  CHECK_THAT(scratch.run("dew-ckpt inof").err, contains("did you mean 'info'?"));
  CHECK_THAT(scratch.run("dew-train tiny --gpus 2").err, contains("'--gpus'; see --help"));
}

TEST_CASE("every tool has help with examples and a version and refuses unknown options") {
  const Scratch scratch;
  int tools = 0;
  for (const auto& entry : std::filesystem::directory_iterator(bin_folder())) {
    const std::string tool = entry.path().filename();
    INFO(tool);
    CHECK_THAT(scratch.must_run(tool + " --help"), contains("Examples:\n  "));
    CHECK_THAT(scratch.must_run(tool + " --version"), contains(tool + " 0."));
    check_refusal(scratch.run(tool + " --treads 2"), 2, {"'--treads'", "'--threads'"});
    check_refusal(scratch.run(tool + " --threads 0"), 2, {"--threads", "between 1 and"});
    check_refusal(scratch.run(tool), 2, {"--help"});
    check_refusal(scratch.run(tool + " --help >/dev/full"), 1, {"stdout", "No space left"});
    ++tools;
  }
  CHECK(tools == 5);
}

}  // namespace dew::test
