#pragma once

// From the types of other engines' tables to PostgreSQL's.

#include <optional>

#include "postgres/types/codec.h"

namespace firn {

// A map, or a list of lists, which PostgreSQL's arrays cannot hold. Such a value is read whole as jsonb.
bool IsReadAsJsonb(const iceberg::Type& type);

// The type and typmod for a primitive.
std::pair<Oid, int32> PostgresTypeOf(const iceberg::Type& type);

// A codec that reads values of `stored` as the given type, or none if that type does not hold them all.
std::optional<Codec> ExternalCodec(const iceberg::Type& stored, Oid type, int32 typmod, MemoryContext memory);

// Reads a nested value as jsonb, and a primitive as its own type, with the functions that print it.
Codec JsonbCodec(const iceberg::Type& stored, MemoryContext memory);

}  // namespace firn
