#pragma once

// From a design that another engine has given a table, to PostgreSQL's terms.

#include <map>
#include <string>

#include "iceberg/values/table_design.h"
#include "postgres/table/layout.h"

namespace firn {

// The table options that stand for the design. An option that is not set has an empty value.
std::map<std::string, std::string> OptionsOf(const iceberg::TableDesign& design);

// Empty if it is not set.
std::string PropertyOf(const iceberg::TableDesign& design, const char* name);

// A literal that any PostgreSQL type which is stored as `type` can read.
std::string DefaultSql(const iceberg::Type& type, const iceberg::Literal& value);

// `definition.schema` is derived from the relation, as `codecs` are. Matches its fields with those of `theirs` by name,
// and gives them their ids and initial defaults. Returns the name of a field that has no match of the same type.
// Whether a column may be NULL is left to the caller.
std::optional<std::string> TakeIds(Definition& definition, const std::vector<Codec>& codecs,
                                   const iceberg::TableDesign& theirs);

}  // namespace firn
