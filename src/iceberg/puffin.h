#pragma once

// Deletion vectors, and the Puffin files that hold them.

#include <string>
#include <string_view>

#include "common/row_set.h"
#include "iceberg/values/data_file.h"

namespace firn::iceberg {

// A whole Puffin file with one vector, for the data file that `entry.referenced_data_file` names.
// Fills in the format, sizes, offset and count of `entry`.
std::string WriteDeletionVector(const PositionSet& positions, DataFile& entry);

// Decodes the blob that `entry` describes, for a data file of `data_rows` rows. Throws Error if it is damaged.
PositionSet ReadDeletionVector(const DataFile& entry, std::string_view blob, int64_t data_rows);

}  // namespace firn::iceberg
