#pragma once

// The Avro schemas of manifests and manifest lists. Record names are those of Iceberg's Java library, on which
// some readers depend. The writers in manifest.cpp put values in exactly this order.

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "iceberg/table_metadata.h"

namespace firn::iceberg {

nlohmann::json ManifestEntrySchema(int format_version, const PartitionSpec& spec, const std::vector<Type>& types);
nlohmann::json ManifestFileSchema(int format_version);

}  // namespace firn::iceberg
