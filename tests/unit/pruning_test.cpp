#include "iceberg/pruning.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <limits>
#include <random>

namespace firn::iceberg {
namespace {

using Op = Predicate::Op;

constexpr std::array kComparisons = {Op::kIn,          Op::kNotIn,   Op::kLess,
                                     Op::kLessOrEqual, Op::kGreater, Op::kGreaterOrEqual};

bool Satisfies(int64_t value, Op op, int64_t bound) {
  switch (op) {
    case Op::kIn:
      return value == bound;
    case Op::kNotIn:
      return value != bound;
    case Op::kLess:
      return value < bound;
    case Op::kLessOrEqual:
      return value <= bound;
    case Op::kGreater:
      return value > bound;
    default:
      return value >= bound;
  }
}

// The files have no column bounds, so that the partition value alone is judged.
TEST(Pruning, NeverContradictsARowOfThePartition) {
  constexpr int64_t kMin = std::numeric_limits<int32_t>::min();
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the test is meant to repeat.
  const auto near_edge = [&] {
    return std::array{kMin, int64_t{0}, -kMin, kMicrosPerDay}[random() % 4] + static_cast<int64_t>(random() % 25) - 12;
  };
  int proofs = 0;
  for (const auto& [name, kind] :
       {std::pair("identity", Kind::kInt), std::pair("truncate[10]", Kind::kInt), std::pair("truncate[7]", Kind::kLong),
        std::pair("bucket[3]", Kind::kInt), std::pair("day", Kind::kTimestamp), std::pair("month", Kind::kDate)}) {
    const Schema schema = {{1, "x", {kind}}};
    const PartitionSpec spec{0, {{1, 1000, "p", Transform::Parse(name)}}};
    for (int round = 0; round < 20'000; ++round) {
      const bool is_narrow = kind == Kind::kInt || kind == Kind::kDate;
      const int64_t value = is_narrow ? std::clamp(near_edge(), kMin, -kMin - 1) : near_edge();
      const int64_t bound = near_edge();
      const Predicate predicate{kComparisons.at(random() % kComparisons.size()), 1, {bound}};
      const DataFile file{.partition = {spec.fields[0].transform.Apply({kind}, value)}};
      const Match match = Pruner(schema, predicate).Judge(file, &spec);
      ASSERT_NE(match, Satisfies(value, predicate.op, bound) ? Match::kNone : Match::kAll)
          << name << " of " << value << " against " << bound;
      proofs += match == Match::kSome ? 0 : 1;
    }
  }
  EXPECT_GT(proofs, 60'000);
}

// Java's partition values, in its 32-bit arithmetic.
TEST(Pruning, KeepsAFileWhosePartitionValueOverflowedInJava) {
  const auto judge = [](const char* transform, Kind kind, int64_t partition) {
    const PartitionSpec spec{0, {{1, 1000, "p", Transform::Parse(transform)}}};
    const Predicate is_positive{Op::kGreater, 1, {int64_t{0}}};
    return Pruner({{1, "x", {kind}}}, is_positive).Judge(DataFile{.partition = {partition}}, &spec);
  };
  EXPECT_EQ(judge("hour", Kind::kTimestamp, static_cast<int32_t>(int64_t{2'200'000'000})), Match::kSome);
  EXPECT_EQ(judge("hour", Kind::kTimestamp, -58'000'000), Match::kNone);               // In the 47th century BC.
  EXPECT_EQ(judge("truncate[2000000000]", Kind::kInt, -2'000'000'000), Match::kSome);  // Of 1,500,000,000.
}

TEST(Pruning, OnlyOurOwnUuidBoundsKeepEqualityDeletesFromAFile) {
  const Field key{1, "id", {Kind::kUuid}};
  const auto file = [](const std::string& name, char first_byte) {
    const std::string bound(16, first_byte);
    return DataFile{.path = name, .metrics = {{1, {.values = 9, .nulls = 0, .lower = bound, .upper = bound}}}};
  };
  const std::string ours = FileNamer("t", "0123456789abcdef-7").DataPath(".parquet");
  EXPECT_FALSE(MayShareValues(file(ours, 1), file(ours, 2), key));
  EXPECT_TRUE(MayShareValues(file("t/data/java.parquet", 1), file(ours, 2), key));
  EXPECT_TRUE(MayShareValues(file(ours, 1), file("t/data/java.parquet", 2), key));
}

TEST(Pruning, AMissingNullCountProvesNothingOfAllRows) {
  const Schema schema = {{1, "x", {Kind::kInt}}};
  const Predicate is_five{Op::kIn, 1, {int64_t{5}}};
  const std::string five = EncodeLiteral(schema[0].type, int64_t{5});
  DataFile file{.metrics = {{1, {.values = 2, .lower = five, .upper = five}}}};
  EXPECT_EQ(Pruner(schema, is_five).Judge(file, nullptr), Match::kSome);
  file.metrics[1].nulls = 0;
  EXPECT_EQ(Pruner(schema, is_five).Judge(file, nullptr), Match::kAll);
}

}  // namespace
}  // namespace firn::iceberg
