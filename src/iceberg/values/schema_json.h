#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "iceberg/values/schema.h"

namespace firn::iceberg {

// The specification's JSON form of a schema: a struct, without "schema-id".
nlohmann::json SchemaToJson(const Schema& schema);
Schema SchemaFromJson(const nlohmann::json& json);

std::string SchemaToText(const Schema& schema);
Schema SchemaFromText(std::string_view text);

// The specification's JSON form of a primitive value that is not NULL.
nlohmann::json LiteralToJson(const Type& type, const Literal& value);

// Whether `value` can be a default that other engines read: JSON has no NaN, and their dates have four-digit years.
bool IsPortableDefault(const Type& type, const Literal& value);

}  // namespace firn::iceberg
