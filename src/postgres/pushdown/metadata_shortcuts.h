#pragma once

// What a scan's manifests can do for the step right above it: answer an aggregate, or tell which files a LIMIT needs.

#include "postgres/pushdown/engine_query.h"

namespace firn {

// None unless metadata can answer `call`, an aggregate over the rows of the untranslated `scan`.
std::optional<protocol::Summary> SummaryFor(const EngineQuery& query, const Aggref* call, const Plan* scan);

// The SQL that merges that aggregate, over the files that were read, with summary `index` of the others.
std::string WithUnreadFiles(const Operand& aggregate, protocol::Summary summary, size_t scan, size_t index);

// None unless `plan` sorts an untranslated scan, first by a column whose bounds are in that order.
std::optional<protocol::FirstRows> OrderByBounds(const EngineQuery& query, Plan* plan);

}  // namespace firn
