#pragma once

#include <string>

#include "iceberg/values/value_range.h"
#include "postgres/table/layout.h"
#include "protocol/messages.h"

// What each column may hold in all the files of a version. That often shows, with no request to the engine, that they
// have no row for a query, as for a rising key or a recent time. A backend caches the bounds by version. Those of an
// archive are also kept in firn.table_bounds, so that such queries work while the engine or the store is down.
namespace firn {

// The result is valid until the next call of any of these functions.
const iceberg::ValueRange& BoundsOf(Oid relid, const std::string& metadata_location, const iceberg::Field& column);

// Whether the stored bounds show that the scan finds no row. It never asks the engine.
bool StoredBoundsRuleOut(Oid relid, const protocol::TableScan& scan, const iceberg::Schema& schema);

// Stores those of the newest version. The caller holds the commit lock.
void StoreBounds(const TableLayout& layout);

}  // namespace firn
