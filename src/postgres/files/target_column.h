#pragma once

#include <optional>
#include <string>

#include "postgres/bridge/support.h"

namespace firn {

// A table's column that a file's values are for. Values reach it as text, through its type's input function.
class TargetColumn {
 public:
  explicit TargetColumn(const FormData_pg_attribute& attribute);

  bool is_number() const {
    return base_type == NUMERICOID || base_type == FLOAT4OID || base_type == FLOAT8OID || is_integer();
  }
  bool is_integer() const { return base_type == INT2OID || base_type == INT4OID || base_type == INT8OID; }
  bool is_date() const { return base_type == DATEOID || base_type == TIMESTAMPOID || base_type == TIMESTAMPTZOID; }
  bool is_json() const { return base_type == JSONOID || base_type == JSONBOID; }
  bool is_text() const { return category_ == TYPCATEGORY_STRING; }

  // A number or a date in PostgreSQL's spelling, made ready for the type. Throws Error if that would round it.
  std::string Fit(std::string text) const;

  // The text of an array or composite from its JSON; any other type takes the JSON itself.
  std::string FromJson(std::string json) const;

  std::string name;
  AttrNumber attnum;
  Oid base_type;
  int32 typmod;
  std::optional<size_t> source;  // The files' column, if they have one for it.

 private:
  char category_ = 0;
};

}  // namespace firn
