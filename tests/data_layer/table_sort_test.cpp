#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/random.h"
#include "data/table/sequence_reader.h"
#include "data/table/sort/word_sort.h"
#include "data/table/table_dataset.h"
#include "data/table/table_windowing.h"
#include "io/table/numbers.h"
#include "support/catch.h"
#include "support/scratch.h"
#include "support/thread_scope.h"

namespace dew::test {

TEST_CASE("table sort: words come out as from std::sort, however they are spread") {
  WordSorter sorter;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Random random(seed);
    std::vector<Word> words(random.below(300, 1000));
    const uint64_t start = seed % 3 == 0 ? ~Word{0} / 2 : 0;
    for (uint64_t index = 0; index < words.size(); ++index) {
      const uint64_t bits = seed % 2 == 0 ? seed / 2 % 64 : random.fork(1).below(64, index);
      words[index] = start + random.below(Word{1} << bits, index);
    }
    std::vector<Word> expected = words;
    std::ranges::sort(expected);
    sorter.sort(words);
    REQUIRE(words == expected);
  }
}

TEST_CASE("table sort: order values that differ only in their last bits are told apart") {
  const Scratch scratch;
  constexpr uint64_t kRows = 500;
  std::string table = "sequenceId,itemPosition,x\n0,-9000000000000000000,a\n0,9000000000000000000,a\n";
  for (uint64_t row = 0; row < kRows; ++row) table += fmt::format("1,{},a\n", Random(1).shuffled(row, kRows));
  const TableSchema schema{
      .id_column = "sequenceId", .order_column = "itemPosition", .columns = {Column{.name = "x"}}};
  SequenceReader reader(schema, {}, {.paths = {scratch.write("in.csv", table)}});
  EventSequence sequence;
  REQUIRE((reader.read(sequence) && reader.read(sequence)));
  CHECK(sequence.times.size() == kRows);
  CHECK(std::ranges::is_sorted(sequence.times));
}

TEST_CASE("table sort: a late row that overturns the guessed types gives what an early one does") {
  const Scratch scratch;
  const ThreadScope threads(1);  // which guesses from the fewest rows
  std::string rows;
  for (int row = 0; row < 20'000; ++row)
    rows += fmt::format("{},{},{},,{}\n", row % 50, row, row % 7, std::string(30, 'w'));
  const auto fingerprint = [&](const std::string& body) {
    const Path table = scratch.write("in.csv", "sequenceId,itemPosition,x,sparse,word\n" + body);
    return write_table_dataset({.input = TableOptions{.paths = {table}}, .context = 8, .ratios = Ratios("1")},
                               scratch / "data")
        .fingerprint();
  };
  for (const std::string odd :
       {"u,-1,1,,w\n", "007,-1,1,,w\n", "1,0.5,1,,w\n", "1,-1,2.0,,w\n", "1,-1,1,b,w\n"}) {
    INFO(odd);
    CHECK(fingerprint(rows + odd) == fingerprint(odd + rows));
  }
  // The survey's error comes first, although the row without an id comes before it.
  CHECK_THROWS_WITH(fingerprint(",1,1,,w\n" + rows + "1,1,x,,w\n"),
                    contains("line 20003: 'x' in the column 'x'"));
  CHECK_THROWS_WITH(fingerprint(",1,1,,w\n" + rows), contains("line 2: has no value for 'sequenceId'"));
}

TEST_CASE("table sort: capped labels are the same in any memory") {
  const Scratch scratch;
  std::string table = "sequenceId,itemPosition,word,code\n";
  for (uint64_t row = 0; row < 4000; ++row) {
    const Random random = Random(3).fork(row);
    table += fmt::format("{},{},w{},{}\n", row % 40, row, random.below(1 + random.below(3000, 0), 1),
                         random.below(900, 2));
  }
  TableDatasetOptions options{.input = TableOptions{.paths = {scratch.write("in.csv", table)}}, .context = 8};
  options.columns.max_labels.by_name = {{"word", 100}};
  options.columns.min_count.for_all = 3;
  const TableManifest roomy = write_table_dataset(options, scratch / "data");
  CHECK(roomy.schema.columns[0].labels.size() == 100);
  CHECK(std::ranges::min(roomy.schema.columns[1].counts) == 3);
  options.sorting.memory_bytes = 60'000;
  CHECK(write_table_dataset(options, scratch / "data").fingerprint() == roomy.fingerprint());
}

TEST_CASE("table sort: a dataset of very many labels has them in order, and can be replaced") {
  const Scratch scratch;
  constexpr uint64_t kLabels = 100'001;
  std::string table = "sequenceId,itemPosition,word\n";
  for (uint64_t row = 0; row < kLabels; ++row) {
    const uint64_t label = Random(2).shuffled(row, kLabels);
    table += fmt::format("0,{},w{}{}\n", row, label % 2 == 0 ? "" : "\u00e9-long-name-", label);
  }
  const TableDatasetOptions options{
      .input = TableOptions{.paths = {scratch.write("in.csv", table)}}, .context = 8, .ratios = Ratios("1")};
  write_table_dataset(options, scratch / "data");
  write_table_dataset(options, scratch / "data");
  const TableDataset dataset(scratch / "data");
  CHECK(dataset.schema().columns[0].labels.size() == kLabels);
  CHECK(std::ranges::is_sorted(dataset.schema().columns[0].labels));
}

TEST_CASE("table sort: the short cut for plain numbers agrees with strtod") {
  constexpr std::string_view kCharacters = "0123456789012345678909..-/:\xfa";
  int plain_ones = 0;
  for (uint64_t seed = 0; seed < 20'000; ++seed) {
    const Random random(seed);
    std::string text(1 + random.below(11, 100), ' ');
    for (size_t at = 0; at < text.size(); ++at) text[at] = kCharacters[random.below(kCharacters.size(), at)];
    const bool is_plain = text.find_first_not_of("0123456789.") == std::string::npos &&
                          std::ranges::count(text, '.') < 2 && text.front() != '.' && text.back() != '.';
    const table::PlainNumber plain(text);
    plain_ones += is_plain ? 1 : 0;
    if (is_plain ? plain.real() != std::stod(text) || plain.digits < 0 : plain.digits >= 0) FAIL(text);
  }
  CHECK(plain_ones > 5000);
}

}  // namespace dew::test
