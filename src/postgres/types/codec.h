#pragma once

#include <string>
#include <vector>

#include "iceberg/values/schema.h"
#include "postgres/pg/support.h"

namespace firn {

// How a PostgreSQL type is kept in Iceberg. docs/types.md has the table.
enum class Storage : uint8_t {
  kBool,
  kInt2,
  kInt4,
  kInt8,
  kOid,
  kFloat4,
  kFloat8,
  kDate,
  kTime,
  kTimestamp,  // With or without a time zone.
  kUuid,
  kBytea,
  kDecimal,
  kUnconstrainedNumeric,  // numeric with no precision.
  kText,                  // The datum's own bytes.
  kJsonb,
  kMoney,
  kObjectId,    // regclass and the other reg* types, as the OID's digits: an object's name may change.
  kOutputText,  // The type's output, under fixed settings.
  kNumeric,     // Any numeric, in the form of protocol/engine_values.h. Never written.
  kInterval,
  kComposite,
  kArray,
  kNestedJsonb,  // Another engine's map or list of lists. Never written.
};

// Whether the stored values, as the engine compares them, have the equality and order of the PostgreSQL type.
bool ComparesAsStored(Storage storage);

inline constexpr int kUnconstrainedNumericScale = 9;

// What is needed to convert the values of one type, in either direction.
struct Codec {
  // Catalog data is allocated in `memory`, which must outlive the codec.
  static Codec For(Oid type, int32 typmod, MemoryContext memory);

  // For values that only pass through the engine, such as parameters and computed results. They are not stored, so
  // Iceberg's limits do not apply: a numeric may have any size, and a date or timestamp may be infinite.
  static Codec ForEngine(Oid type, int32 typmod, MemoryContext memory);

  // Sets `input` and `output`, in the current memory context.
  void LoadTextFunctions();

  Storage storage = Storage::kText;
  Oid declared_type = InvalidOid;
  Oid base_type = InvalidOid;  // Under any domains.
  int32 typmod = -1;           // Of the base type.
  iceberg::Type type;          // Its nested fields have no ids.

  // A list's element, or a struct's members.
  std::vector<Codec> members;
  // The attribute number, if this is a table's column or a composite's member. Later DDL does not change it.
  AttrNumber number = 1;

  TupleDesc row_type = nullptr;
  int16 length = 0;
  bool by_value = false;
  char alignment = 0;
  FmgrInfo* input = nullptr;
  FmgrInfo* output = nullptr;
  Oid input_parameter = InvalidOid;
  bool holds_domain = false;   // `input` checks a domain's constraints, as that of a range over one does.
  bool must_be_exact = false;  // A value cannot be stored if it would come back in another form.
  bool is_for_engine = false;  // Made by ForEngine.
};

int32 NumericTypmod(int precision, int scale);
// Of a typmod that is set. The scale may be negative or exceed the precision.
int NumericPrecision(int32 typmod);
int NumericScale(int32 typmod);

}  // namespace firn
