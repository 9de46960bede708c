// libFuzzer's targets. The last argument is a corpus folder, whose name selects the target. A parser may throw for bad
// input, but must not crash or hang.

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "common/checksum.h"
#include "common/json.h"
#include "iceberg/ancestry.h"
#include "iceberg/evolution.h"
#include "iceberg/expiry.h"
#include "iceberg/metadata_text.h"
#include "iceberg/puffin.h"
#include "iceberg/updates.h"
#include "memory_files.h"
#include "protocol/request.h"
#include "protocol/wire.h"
#include "seeds.h"
#include "storage/parquet_seal.h"

namespace firn {
namespace {

using namespace iceberg;

void Attempt(const auto& parse) {
  try {
    parse();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
}

void FuzzAvro(std::string_view bytes) {
  Attempt([&] { ReadManifest({.first_row_id = 0, .has_counts = false}, bytes); });
  ReadManifestList(bytes);
}

void FuzzPuffin(std::string_view bytes) {
  Attempt([&] { ReadDeletionVector({}, bytes, 1 << 20); });
  ReadDeletionVector({}, BigEndian(bytes.size(), 4) + std::string(bytes) + BigEndian(Crc32(bytes), 4), 1 << 20);
}

void FuzzMetadata(std::string_view text) {
  Attempt([&] { CheckMetadataText(text); });
  const TableMetadata table = TableMetadata::Parse("t", ParseJson(text));
  Attempt([&] { table.PartitionTypes(table.DefaultSpec()); });
  Attempt([&] { EvolveTable(table, DesignOf(table), {"t", "tag"}); });
  Attempt([&] { CurrentAt(table, 1); });
  const ExpiryRule rule{1'800'000'000'000, 1000, true};
  Expire(table, ExpiredSnapshots(table, rule), rule, {"t", "tag"});
}

// A REST client's commit, to the table that the input brings.
void FuzzUpdates(std::string_view text) {
  const nlohmann::json input = ParseJson(text);
  const TableMetadata table = TableMetadata::Parse("t", input.at("table"));
  Attempt([&] { CheckRequirements(&table, input.at("requirements")); });
  Attempt([&] { TableMetadata::Parse("t", ApplyUpdates(DocumentOfNoTable(), input.at("updates"))); });
  TableMetadata::Parse("t", ApplyUpdates(input.at("table"), input.at("updates")));
}

void FuzzTerms(std::string_view text) {
  for (const auto parse : {ParsePartitionBy, ParseSortBy}) {
    std::string printed;
    Attempt([&] { printed = FormatTerms(parse(text)); });
    std::string again;
    Attempt([&] { again = FormatTerms(parse(printed)); });
    if (again != printed) std::abort();
  }
}

void FuzzProtocol(std::string_view bytes) {
  Attempt([&] { protocol::Decode<protocol::Batch>(bytes); });
  Attempt([&] { protocol::Decode<protocol::QueryRequest::Reply>(bytes); });
  protocol::Encode(protocol::Decode<protocol::Request>(bytes));
}

void FuzzSeal(std::string_view bytes) {
  storage::SealChecker checker(1 << 20);
  ReadFrom(*checker.Checked("f", std::make_unique<StringInput>(bytes), true), 0, std::ssize(bytes));
}

void (*target)(std::string_view) = nullptr;

}  // namespace
}  // namespace firn

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace firn;
  const std::map<std::string, decltype(target)> targets = {
      {"avro", FuzzAvro},         {"puffin", FuzzPuffin}, {"metadata", FuzzMetadata}, {"partition_by", FuzzTerms},
      {"protocol", FuzzProtocol}, {"seal", FuzzSeal},     {"updates", FuzzUpdates}};
  std::filesystem::path corpus = (*arguments)[*count - 1];
  if (is_regular_file(corpus)) corpus = corpus.parent_path();  // One input, to run again.
  target = targets.at(corpus.filename());
  create_directories(corpus);
  const auto seeds = MakeSeeds();
  int number = 0;
  for (const std::string& seed : seeds.at(corpus.filename()))
    std::ofstream(corpus / ("seed-" + std::to_string(++number))) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  firn::Attempt([&] { firn::target({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
