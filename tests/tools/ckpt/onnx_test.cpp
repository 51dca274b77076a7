#include <nlohmann/json.hpp>

#include "io/json/json.h"
#include "support/catch.h"
#include "support/refusal.h"
#include "support/scratch.h"
#include "support/skip.h"

// tests/interop/onnx_check.py runs what is exported in ONNX Runtime.
namespace dew::test {
namespace {

const std::string kStoredRuns = "$DEW_SOURCE/tests/data/releases/0.1/runs/";

std::string onnx_export(const std::string& rest, const std::string& model = kStoredRuns + "table") {
  return "dew-ckpt export " + model + " --format onnx " + rest;
}

TEST_CASE("onnx: a file is the same each time and carries its labels but no path", "[onnx]") {
  if (!has_onnx()) return skip("built without ONNX");
  const Scratch scratch;
  scratch.must_run("cp -r " + kStoredRuns + "table run && " + onnx_export("-o first.onnx", "$PWD/run"));
  scratch.must_run(onnx_export("-o second.onnx --threads 1"));
  const std::string file = scratch.read("first.onnx");
  CHECK((file == scratch.read("second.onnx")));
  CHECK(file.find(scratch.path().string()) == std::string::npos);

  // The metadata is the file's last field.
  const Json about = parse_json(file.substr(file.rfind(R"({"format":1,)")), "the metadata");
  CHECK(about.at("inputs") == Json{{"state", "state"}, {"level", "level"}});
  CHECK(about.at("columns").at(0).at("labels") == Json::array({"dry", "wet"}));
  CHECK(about.at("outputs").at("state").at("probabilities") == "state.probabilities");
  CHECK(about.at("objective").at("kind") == "causal");
}

TEST_CASE("onnx: an export replaces only an earlier one", "[onnx]") {
  if (!has_onnx()) return skip("built without ONNX");
  const Scratch scratch;
  scratch.must_run(onnx_export("-o model.onnx") + " && " + onnx_export("-o model.onnx"));
  check_refusal(scratch.run("dew-ckpt export " + kStoredRuns + "finished --format gguf -o model.onnx"), 2,
                {"not a GGUF file"});

  const std::string foreign = "\x08\x08\x12\x07pytorch";
  scratch.write("theirs.onnx", foreign);
  check_refusal(scratch.run(onnx_export("-o theirs.onnx")), 2, {"not an ONNX file", "--force"});
  CHECK(scratch.read("theirs.onnx") == foreign);
  scratch.must_run(onnx_export("-o theirs.onnx --force") + " && cmp model.onnx theirs.onnx");
}

TEST_CASE("onnx: other models and the options of other formats are refused", "[onnx]") {
  const Scratch scratch;
  check_refusal(scratch.run(onnx_export("-o out", kStoredRuns + "finished")), 1,
                {"language model", "tables"});
  check_refusal(scratch.run(onnx_export("-o out", kStoredRuns + "diffusion")), 1, {"a diffusion model"});
  check_refusal(scratch.run(onnx_export("-o out --dtype f16")), 2, {"--dtype f16", "f32"});
  check_refusal(scratch.run(onnx_export("-o out --extend-context 2")), 2, {"--extend-context", "onnx"});
  check_refusal(scratch.run("dew-ckpt export " + kStoredRuns + "table --format gguf -o out"), 1,
                {"--format onnx"});
  check_refusal(scratch.run("dew-ckpt export " + kStoredRuns + "finished --format gguf -o out --draws"), 2,
                {"--draws", "onnx"});
  CHECK(scratch.list().empty());
}

TEST_CASE("onnx: only an export loads the library", "[onnx]") {
  const Scratch scratch;
  CHECK_THAT(scratch.must_run("ldd $(type -P dew-{ckpt,sample,tokenize,train,window})"),
             !contains("libonnx") && !contains("libprotobuf"));
  scratch.must_run("mkdir bin && cp \"$(type -P dew-ckpt)\" bin");
  check_refusal(scratch.run("bin/" + onnx_export("-o out")), has_onnx() ? 1 : 2,
                {has_onnx() ? "libdew-onnx.so" : "built without the ONNX library"});
}

}  // namespace
}  // namespace dew::test
