#pragma once

// PostgreSQL tells custom scans apart by the address of their methods. The executor fills in how each one starts.

#include "postgres/pg/server.h"

namespace firn {

inline constexpr char kTableScanName[] = "Iceberg Scan";
inline constexpr char kQueryPushdownName[] = "Query Pushdown";

inline CustomScanMethods table_scan_methods = {kTableScanName};
inline CustomScanMethods query_pushdown_methods = {kQueryPushdownName};
// A scan as PostgreSQL plans it. PushDown replaces it by one of the two above, so it never runs.
inline CustomScanMethods untranslated_scan_methods = {"Untranslated Iceberg Scan"};

}  // namespace firn
