#include "postgres/tiering/new_rows.h"

#include "postgres/catalog/records.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/support.h"
#include "postgres/table/layout.h"
#include "postgres/types/decode.h"

namespace firn {

bool HasNewRows(Oid archive, const std::string& since, const RangeKey& key, int64_t from, int64_t to) {
  const SharedLayout layout = LayoutOf(archive);
  const MetadataPointer newest = NewestPointer(archive);
  const auto field = std::ranges::find(layout->schema(), key.column, &iceberg::Field::name);
  const Codec& codec = layout->codecs.at(field - layout->schema().begin());

  protocol::TableScan scan{
      .view = {.metadata_location = newest.metadata_location, .refuses_outside_files = newest.refuses_outside_files()},
      .columns = {*field},
      .changed_since = since};
  scan.columns[0].name = "c0";
  const auto call =
      StartQuery({.sql = std::format("SELECT DISTINCT c0 FROM {}('0') WHERE c0 IS NOT NULL", protocol::kScanFunction),
                  .scans = {scan}});
  for (protocol::Batch batch; call->ReceiveBatch(batch);) {
    for (size_t row = 0; row < batch.rows; ++row) {
      bool is_null = false;
      const int64_t value = key.FromDatum(Pg([&] { return DecodeValue(codec, batch.columns[0], row, is_null); }));
      if (value >= from && value < to) return true;
    }
  }
  return false;
}

}  // namespace firn
