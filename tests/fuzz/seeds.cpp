#include "seeds.h"

#include "common/json.h"
#include "iceberg/commit.h"
#include "iceberg/compression.h"
#include "iceberg/evolution.h"
#include "iceberg/puffin.h"
#include "iceberg/remote_commit.h"
#include "iceberg/updates.h"
#include "memory_files.h"
#include "protocol/request.h"
#include "protocol/wire.h"
#include "storage/parquet_seal.h"

namespace firn {
namespace {

using namespace iceberg;

void Replace(std::string& text, std::string_view from, std::string_view to) {
  text.replace(text.find(from), from.size(), to);
}

// An Avro file without its checksum and compression. With them, nearly every mutation would be refused before it
// reached the parser.
std::string UncompressedAvro(const std::string& file) {
  const std::string sync = file.substr(file.size() - 16);
  const size_t blocks = file.find(sync) + sync.size();
  std::string header = file.substr(0, blocks);
  Replace(header, "firn.crc32", "firn.other");
  Replace(header, "\016deflate", "\010null");
  size_t start = blocks + 1;  // Past the count of records, and then the length.
  while ((file[start++] & 0x80) != 0) {
  }
  const std::string body = DecompressAvroBlock("deflate", std::string_view(file).substr(start));
  header += file[blocks];
  size_t length = body.size() * 2;
  for (; length >= 0x80; length >>= 7) header += static_cast<char>(length | 0x80);
  return header + static_cast<char>(length) + body + sync;
}

Schema SampleSchema() {
  return {{1, "id", {Kind::kLong}},
          {2, "at", {Kind::kTimestampTz}},
          {3, "price", {Kind::kDecimal, 9, 2}},
          {4, "tags", {.kind = Kind::kList, .fields = {{5, "element", {Kind::kString}}}}}};
}

DataFile SampleFile() {
  return {.path = "t/data/a.parquet",
          .partition = {int64_t{3}, Int128{150}},
          .record_count = 100'000,
          .metrics = {{1, {10, 100, 0, {}, LittleEndian(int64_t{1}), LittleEndian(int64_t{9})}}},
          .split_offsets = {4}};
}

// Updates that would make the table from nothing, and then take parts of it away.
std::string SampleCommit(const nlohmann::json& table) {
  nlohmann::json updates = DesignUpdates(DocumentOfNoTable(), table);
  const nlohmann::json snapshots = table.value("snapshots", nlohmann::json::array());
  for (nlohmann::json snapshot : snapshots) {
    snapshot.update({{"snapshot-id", 100 + updates.size()}, {"sequence-number", 100 + updates.size()}});
    updates.push_back({{"action", "add-snapshot"}, {"snapshot", snapshot}});
    updates.push_back({{"action", "set-snapshot-ref"},
                       {"ref-name", "main"},
                       {"type", "branch"},
                       {"snapshot-id", snapshot["snapshot-id"]}});
  }
  updates.push_back({{"action", "remove-snapshot-ref"}, {"ref-name", "main"}});
  updates.push_back({{"action", "remove-snapshots"}, {"snapshot-ids", {1, 100 + updates.size() - 3}}});
  const nlohmann::json requirements = {{{"type", "assert-table-uuid"}, {"uuid", "uuid"}},
                                       {{"type", "assert-ref-snapshot-id"}, {"ref", "main"}, {"snapshot-id", 1}}};
  return nlohmann::json{{"table", table}, {"requirements", requirements}, {"updates", updates}}.dump();
}

}  // namespace

std::map<std::string, std::vector<std::string>> MakeSeeds() {
  std::map<std::string, std::vector<std::string>> seeds;
  seeds["partition_by"] = {"month(at), bucket(16, \"User\"), truncate(4, s)", "a DESC NULLS LAST, \"b\"\"\""};

  PositionSet positions;
  for (uint64_t i = 0; i < 70'000; i += i < 300 ? 1 : 997) positions.Add(i);
  DataFile vector{.content = Content::kPositionDeletes,
                  .path = "t/data/a.puffin",
                  .partition = SampleFile().partition,
                  .referenced_data_file = SampleFile().path};
  const std::string puffin = WriteDeletionVector(positions, vector);
  seeds["puffin"] = {puffin.substr(*vector.content_offset + 4, *vector.content_bytes - 8)};

  MemoryIo io;
  MetadataStore store(io, 0);
  const FileNamer namer("t", "tag");
  TableDesign design{
      .schema = SampleSchema(), .last_field_id = 5, .partition_by = ParsePartitionBy("month(at), price")};
  for (const int version : {2, 3}) {
    design.format_version = version;
    SharedMetadata table = store.Save(NewTable("uuid", "t", design, namer), {});
    for (const DataFile& file : {SampleFile(), version == 3 ? vector : SampleFile()}) {
      PreparedSnapshot next = PrepareSnapshot(store, *table, {.added = {file}}, namer);
      table = store.Save(std::move(next.table), std::move(next.files));
    }
  }
  for (const auto& [path, bytes] : io.files) {
    if (path.ends_with(".avro")) seeds["avro"].push_back(UncompressedAvro(bytes));
    seeds[path.ends_with(".avro") ? "avro" : "metadata"].push_back(bytes);
    if (!path.ends_with(".avro")) seeds["updates"].push_back(SampleCommit(ParseJson(bytes)));
  }

  protocol::TableView view{.metadata_location = "t",
                           .files = {{SampleFile()}},
                           .rows = {{SampleSchema(), 0, protocol::Batch::For(SampleSchema())}}};
  view.hidden.Add(5);
  for (const protocol::Request& request :
       {protocol::Request{.body = protocol::QueryRequest{.sql = "SELECT", .scans = {{view, SampleSchema()}}}},
        {.body = protocol::CommitRequest{"t", {.added = {SampleFile()}}}},
        {.body = protocol::AlterTableRequest{"t", design}}}) {
    seeds["protocol"].emplace_back(protocol::Encode(request).view());
  }

  storage::SealMaker seal;
  seal.Add("PAR1data");
  const std::string footer = "footer" + LittleEndian(uint32_t{6}) + "PAR1";
  seeds["seal"] = {"PAR1data" + seal.Finish(footer) + footer};
  return seeds;
}

}  // namespace firn
