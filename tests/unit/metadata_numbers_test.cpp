// Numbers in metadata.json that do not fit the specification's int or long, or are the last that do.

#include <gmock/gmock.h>

#include "common/error.h"
#include "common/json.h"
#include "iceberg/commit.h"
#include "iceberg/evolution.h"
#include "iceberg/expiry.h"
#include "memory_files.h"

namespace firn::iceberg {
namespace {

using nlohmann::json;

auto FailsWith(const char* code) { return testing::Throws<Error>(testing::Field(&Error::code, code)); }

class MetadataNumbers : public testing::Test {
 protected:
  SharedMetadata Append(const TableMetadata& table) {
    PreparedSnapshot next = PrepareSnapshot(store, table, {.added = {{.path = "t/a", .record_count = 1}}}, namer);
    return store.Save(std::move(next.table), std::move(next.files));
  }

  SharedMetadata With(const std::string& pointer, const std::string& value) {
    json document = *good->document;
    document[json::json_pointer(pointer)] = json::parse(value);
    const std::string path = "t/metadata/" + std::to_string(io.files.size()) + ".metadata.json";
    io.files[path] = document.dump();
    return store.Table(path);
  }

  MemoryIo io;
  MetadataStore store{io, 0};
  FileNamer namer{"t", "tag"};
  TableDesign design{
      .format_version = 3, .schema = {{1, "id", {Kind::kInt}}, {2, "at", {Kind::kTimestamp}}}, .last_field_id = 2};
  SharedMetadata good = Append(*store.Save(NewTable("uuid", "t", design, namer), {}));
};

TEST_F(MetadataNumbers, OneThatDoesNotFitIsDamage) {
  for (const char* id : {"4294967297", "-2147483649", "18446744073709551615", "1.5", "1e30", "true"})
    EXPECT_THAT([&] { With("/schemas/0/fields/0/id", id); }, FailsWith("XX001")) << id;
  for (const char* sequence : {"72573300000000000000", "-1e19", "0.5", "9007199254740994.0"})
    EXPECT_THAT([&] { With("/last-sequence-number", sequence); }, FailsWith("XX001")) << sequence;
  EXPECT_THAT([&] { With("/schemas/0/fields/0/initial-default", "2147483648"); }, FailsWith("XX001"));
  for (const char* time : {R"("999999-01-01T00:00:00")", R"("2000-01-01T00:00:9223372036854")"})
    EXPECT_THAT([&] { With("/schemas/0/fields/1/initial-default", time); }, FailsWith("XX001")) << time;
}

TEST_F(MetadataNumbers, OneThatFitsIsExact) {
  EXPECT_EQ(With("/last-sequence-number", "9223372036854775807")->last_sequence, INT64_MAX);
  EXPECT_EQ(With("/last-sequence-number", "1.2e3")->last_sequence, 1200);
  EXPECT_EQ(With("/schemas/0/fields/0/id", "2147483647")->schema.at(0).id, INT32_MAX);
}

TEST_F(MetadataNumbers, OneInAStringIsNotReadInPart) {
  EXPECT_THAT([&] { With("/snapshots/0/summary/total-records", R"("1e3")"); }, FailsWith("XX001"));
  EXPECT_EQ(With("/properties/write.target-file-size-bytes", R"("128MB")")->TargetFileBytes(), 536'870'912);
  for (const char* type : {R"x("decimal(38, 123)")x", R"("decimal(9, 2")", R"x("decimal(9, 2)[]")x"})
    EXPECT_THAT([&] { With("/schemas/0/fields/0/type", type); }, FailsWith("0A000")) << type;
}

TEST_F(MetadataNumbers, TheLastOneDoesNotWrapAround) {
  for (const char* counter : {"/last-sequence-number", "/next-row-id"})
    EXPECT_THAT([&] { Append(*With(counter, "9223372036854775807")); }, FailsWith("54000")) << counter;
  design.partition_by = ParsePartitionBy("id");
  design.sort_by = ParseSortBy("id");
  for (const char* id : {"/last-partition-id", "/partition-specs/0/spec-id", "/sort-orders/0/order-id"})
    EXPECT_THAT([&] { EvolveTable(*With(id, "2147483647"), design, namer); }, FailsWith("54000")) << id;
}

TEST_F(MetadataNumbers, TheEarliestTimeIsOld) {
  const SharedMetadata first = With("/snapshots/0/timestamp-ms", "-9223372036854775808");
  EXPECT_THAT(ExpiredSnapshots(*Append(*first), {1'800'000'000'000, 1000, false}),
              testing::ElementsAre(first->Snapshots().at(0).id));
}

}  // namespace
}  // namespace firn::iceberg
