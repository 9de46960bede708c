#pragma once

#include <memory>
#include <vector>

#include "engine/data_files.h"
#include "engine/scan/scan_source.h"

namespace duckdb {
class ClientContext;
class ExtensionLoader;
}  // namespace duckdb

namespace firn::engine {

// `iceberg_scan('N')`: DuckDB's Parquet reader, matching columns by field id and leaving out deleted rows.
void RegisterIcebergScan(duckdb::ExtensionLoader& loader);

// Says what `iceberg_scan('N')` reads on this connection.
void SetScanSources(duckdb::ClientContext& context, DataFiles& files,
                    std::shared_ptr<const std::vector<ScanSource>> sources);

}  // namespace firn::engine
