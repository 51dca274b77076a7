#include "support/paths.h"
#include "tools/image_workshop.h"

namespace dew::test {

TEST_CASE("images: subfolders are classes and the bytes depend on neither threads nor place") {
  const ImageWorkshop shop;
  const Json info = shop.info("data");
  CHECK(info["schema"]["classes"] == Json({"left", "right", "top"}));
  CHECK(info["splits"]["train"]["items"].get<int>() + info["splits"]["val"]["items"].get<int>() == 90);
  shop.must_run(
      "mkdir other && cp -r photos other && echo hello >other/photos/README && echo x "
      ">other/photos/.DS_Store && "
      "dew-window images other/photos/ -o again --ratios 0.8,0.2 --threads 1 && diff -r data again && "
      "dew-window verify data");

  shop.must_run("dew-window show data --count 6 -o sheet.png");
  CHECK(shop.shape_of("sheet.png") == ImageShape{1, 18, 28, 1});
  CHECK(shop.must_run("dew-window show data --count 6 -o -") == shop.read("sheet.png"));
  check_refusal(shop.run("dew-window show data -o sheet.jpg"), 2, {".png"});

  shop.must_run("printf x | dd of=data/train.pixels.00000.npy bs=1 seek=130 conv=notrunc");
  check_refusal(shop.run("dew-window verify data"), 1, {"train.pixels.00000.npy", "damaged"});
}

TEST_CASE("images: a bad one is named or else counted") {
  const ImageWorkshop shop;
  const std::string good = shop.read(ImageWorkshop::photo(0));
  const auto [bytes, cause] = GENERATE(Catch::Generators::table<std::string, std::string>(
      {{"", "is empty"},
       {"cut", "cut short"},
       {"<html>404</html>", "no PNG"},
       {"\xff\xd8\xff\xe0", "JPEG"},
       {"huge", "100 million pixels"},
       {"version https://git-lfs.github.com/spec/v1", "git lfs pull"}}));
  shop.write("photos/top/bad.png", bytes == "cut" ? good.substr(0, good.size() - 30)
                                   : bytes == "huge"
                                       ? read_file(source_path("tests/data/fuzz/image/bad-huge"))
                                       : bytes);
  const Json before = shop.info("data");
  check_refusal(shop.run("dew-window images photos -o data"), 1, {"photos/top/bad.png", cause, "--skip-bad"});
  CHECK(shop.info("data") == before);
  CHECK_THAT(shop.run("dew-window images photos -o data --ratios 0.8,0.2 --skip-bad").err,
             contains("skipped 1 image"));
  CHECK(shop.info("data")["skipped"] == 1);
  CHECK(shop.info("data")["fingerprint"] == before["fingerprint"]);
}

TEST_CASE("images: sizes and channels are made alike only as asked") {
  const ImageWorkshop shop;
  shop.write("photos/top/wide.png", encode_png(Image({1, 5, 20, 3}, 200)));
  check_refusal(shop.run("dew-window images photos -o out"), 1, {"wide.png", "20x5", "--size"});
  shop.must_run("dew-window images photos -o out --size 6x4 && dew-window images photos -o like --like data");
  CHECK(shop.info("out")["schema"]["image"] ==
        Json({{"frames", 1}, {"height", 4}, {"width", 6}, {"channels", 3}}));
  CHECK(shop.info("like")["schema"] == shop.info("data")["schema"]);
  check_refusal(shop.run("dew-window images photos -o out --size 0"), 2, {"--size"});
  check_refusal(shop.run("dew-window images photos -o out --size 4096"), 1, {"limit"});
  shop.must_run("mv photos/top photos/new");
  check_refusal(shop.run("dew-window images photos -o like --like data"), 1, {"new", "--like"});
}

TEST_CASE("images: subfolders are no classes in a dataset like one that has none") {
  const ImageWorkshop shop;
  shop.must_run(
      "dew-window images photos -o plain --label-type none && dew-window images photos -o like --like plain");
  CHECK(shop.info("like")["schema"] == shop.info("plain")["schema"]);
}

TEST_CASE("images: a table gives labels or captions by any usual spelling of the file") {
  const ImageWorkshop shop;
  std::string numbers =
      "\xef\xbb\xbf"
      "File Name;price\r\n";
  std::string captions;
  for (int index = 0; index < 90; ++index) {
    const std::array names = {ImageWorkshop::photo(index),
                              fmt::format("{}\\{}.png", ImageWorkshop::kBars.at(index % 3), index),
                              fmt::format("{}.png", index), std::to_string(index)};
    numbers += fmt::format("{};{},5\r\n", names.at(index % 4), index);
    for (const char* noun : {"bar", "stripe"})
      captions += to_line({{"file", names[0]}, {"caption", fmt::format("{} number {}", noun, index)}}) + "\n";
  }
  shop.write("prices.csv", numbers);
  shop.must_run("dew-window images photos --labels prices.csv -o priced --ratios 1");
  CHECK(shop.info("priced")["schema"]["mean"] == Approx(45));
  CHECK(shop.json_lines("dew-window show priced --json").at(1)["label"] == 12.5);  // 0.png, then 12.png

  shop.write("captions.jsonl", captions);
  shop.must_run("dew-window images photos --labels captions.jsonl -o captioned --ratios 0.5,0.5");
  const std::vector<Json> held_out = shop.json_lines("dew-window show captioned --split val --json");
  for (size_t index = 0; index < held_out.size(); index += 2)
    CHECK("stripe" + held_out[index]["text"].get<std::string>().substr(3) ==
          held_out.at(index + 1)["text"].get<std::string>());

  shop.write("few.csv", "file,label\n0.png,a\n1.png,b\nlost.png,b\n");
  check_refusal(shop.run("dew-window images photos --labels few.csv -o out"), 1, {"12.png", "no label"});
  CHECK_THAT(shop.run("dew-window images photos --labels few.csv -o out --ratios 1 --skip-bad").err,
             contains("lost.png") && contains("skipped 88"));
  shop.must_run("cp photos/left/0.png photos/top/0.png");
  check_refusal(shop.run("dew-window images photos --labels few.csv -o out --skip-bad"), 1,
                {"left/0.png", "top/0.png"});
  shop.write("twice.csv", "file,label\n1.png,a\n1.png,b\n");
  check_refusal(shop.run("dew-window images photos --labels twice.csv -o out"), 1,
                {"line 3", "second label"});
}

TEST_CASE("images: labels go by a column of files whatever it is called") {
  const ImageWorkshop shop;
  shop.must_run("mkdir few && cp photos/left/0.png photos/top/2.png few");
  const auto shown = [&](const std::string& file, const std::string& table, const std::string& options = "") {
    shop.write(file, table);
    return shop.run(fmt::format(
        "dew-window images few --labels {} -o out --ratios 1 {} && dew-window show out", file, options));
  };
  const std::string right = "0\tleft\n1\ttop\n";
  CHECK(shown("a.csv", "img,label\n2.png,top\n0.png,left\n").out == right);
  CHECK(shown("a.jsonl", R"({"box": [1, 2], "pic": "2.png", "label": "top"})"
                         "\n"
                         R"({"box": {}, "pic": "0.png", "label": "left"})")
            .out == right);
  CHECK(shown("a.csv", "stem,kind\n2,top\n0,left\n", "--file-column stem").out == right);
  CHECK(shown("a.csv", "stem,label\n2,top\n0,left\n").out == right);
  check_refusal(shown("a.csv", "file,caption\n0.png,a bar\n2.png, \n"), 1, {"2.png", "caption"});
  check_refusal(shown("a.csv", "file,label\n0.png,\n2.png,\n"), 1, {"a.csv"});
}

TEST_CASE("images: a class that only held-out images have is refused where they have no other") {
  const ImageWorkshop shop;
  check_refusal(shop.run("mkdir held && mv photos/top held && dew-window images photos --val held -o out"), 1,
                {"top", "--classes"});
  CHECK_THAT(shop.run("mkdir held/left && mv photos/left/0.png held/left && "
                      "dew-window images photos --val held -o out")
                 .err,
             contains("train lacks the class of 30 items") && contains("top"));
}

TEST_CASE("images: the range of floats is guessed only where it is plain") {
  const ImageWorkshop shop;
  const auto read = [&](std::array<float, 2> values) {
    shop.write("a.npy", npy_header("<f4", std::array<int64_t, 3>{1, 1, 2}) +
                            std::string(bytes_of(std::span(values.data(), values.size()))));
    return shop.run("dew-window images a.npy -o out --ratios 1");
  };
  CHECK_THAT(read({-0.01F, 1.01F}).err, contains("0 as black and 1 as white"));
  CHECK_THAT(read({0, 200}).err, contains("0 as black and 255 as white"));
  check_refusal(read({0, 2.8F}), 1, {"--range"});
  check_refusal(shop.run("printf 'PK\\3\\4' >a.npz && dew-window images a.npz -o out"), 1,
                {"a.npz", "unzip"});
}

TEST_CASE("images: an IDX file finds its labels and they must pair off") {
  const ImageWorkshop shop;
  const std::string zeros(3, 0);
  shop.write("a-images-idx3-ubyte",
             zeros.substr(1) + "\x08\x03" + zeros + "\x03" + zeros + "\x01" + zeros + "\x02" + "abcdef");
  shop.write("a-labels-idx1-ubyte", zeros.substr(1) + "\x08\x01" + zeros + "\x03" + "\x0a\x02\x0a");
  shop.must_run("gzip -k a-* && dew-window images a-images-idx3-ubyte.gz -o idx --ratios 1");
  CHECK(shop.info("idx")["schema"]["classes"] == Json({"2", "10"}));
  CHECK(shop.read("idx/train.pixels.00000.npy").substr(kNpyHeaderBytes) == "abcdef");
  shop.must_run("dew-window images a-images-idx3-ubyte -o idx --ratios 1 --classes a,b,c,d,e,f,g,h,i,j,k");
  CHECK(shop.must_run("dew-window show idx") == "0\tk\n1\tc\n2\tk\n");

  check_refusal(shop.run("dew-window images a-images-idx3-ubyte -o idx --classes a,b,c"), 1,
                {"image 0", "10", "--classes"});
  check_refusal(shop.run("dew-window images a-labels-idx1-ubyte -o idx"), 1, {"[3]", "--labels"});
  check_refusal(shop.run("head -c 20 a-images-idx3-ubyte | dew-window images -o idx"), 1,
                {"stdin", "cut short"});
  check_refusal(shop.run("dew-window images photos/top/2.png --labels a-labels-idx1-ubyte -o idx"), 1,
                {"3 rows", "1 image"});
}

}  // namespace dew::test
