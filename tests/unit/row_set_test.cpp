#include "common/row_set.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "protocol/wire.h"

namespace firn {
namespace {

TEST(RowSet, AgreesWithAPlainSetAfterCrossingTheWire) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the test is meant to repeat.
  const auto some_range = [&] {
    const uint64_t first = random() % 5000;
    return RowRange{first, first + 1 + random() % 300};
  };
  for (int round = 0; round < 200; ++round) {
    RowSet rows;
    std::set<uint64_t> expected;
    for (int step = 0; step < 20; ++step) {
      RowSet part;
      RowRange range = some_range();
      if (step % 2 == 0) range.end = range.first + 1;
      step % 2 == 0 ? part.Add(range.first) : part.Add(range);
      rows.Add(part);
      for (uint64_t row = range.first; row < range.end; ++row) expected.insert(row);
    }
    rows = protocol::Decode<RowSet>(protocol::Encode(rows).view());

    const RowRange window = some_range();
    const std::set<uint64_t> inside(expected.lower_bound(window.first), expected.lower_bound(window.end));
    std::set<uint64_t> found;
    rows.Within(window).ForEach([&](uint64_t position) { found.insert(window.first + position); });
    ASSERT_EQ(found, inside);
    ASSERT_EQ(rows.Intersects(window), !inside.empty());
    ASSERT_EQ(rows.Contains(window.first), inside.contains(window.first));
    ASSERT_TRUE(!rows.CoversByRanges(window) || inside.size() == window.size());
  }
}

}  // namespace
}  // namespace firn
