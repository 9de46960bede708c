#pragma once

// PostgreSQL tells custom scans apart by the address of their methods. The executor fills in how each one starts.

#include "postgres/pg/server.h"

namespace firn {

inline constexpr char kTableScanName[] = "Iceberg Scan";
inline constexpr char kQueryPushdownName[] = "Query Pushdown";

inline CustomScanMethods table_scan_methods = {kTableScanName};
inline CustomScanMethods query_pushdown_methods = {kQueryPushdownName};
// See archive_gate.h.
inline constexpr char kArchiveGateName[] = "Archive Bounds";
inline constexpr char kBoundFilterName[] = "Merge by Bounds";
inline CustomScanMethods archive_gate_methods = {kArchiveGateName};
inline CustomScanMethods bound_filter_methods = {kBoundFilterName};

// A scan as PostgreSQL plans it. PushDown replaces it by one of the first two, so it never runs.
inline CustomScanMethods untranslated_scan_methods = {"Untranslated Iceberg Scan"};

}  // namespace firn
