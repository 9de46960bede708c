#pragma once

// Reads JSON without building a document: values stay text, so that numbers keep every digit.
//
// PostgreSQL's lexer finds where each value ends. Its parser, pg_parse_json, takes only one whole document in memory,
// not a stream of records. Strings are unescaped by nlohmann's library, because PostgreSQL would convert \u escapes to
// the database's encoding, and would refuse \u0000 even in a column that is not loaded.

#include "postgres/files/record_reader.h"
#include "postgres/pg/versions/json.h"

namespace firn {

// The file holds objects, one after the other or in one array.
std::unique_ptr<RecordReader> ReadJson(const std::string& url, const FileOptions& options, Notes& notes);

// The elements of a JSON array, or the keys and values of an object in turn.
class JsonItems {
 public:
  // `nested` must be well formed, and outlive this object.
  explicit JsonItems(std::string_view nested);

  bool empty() const;
  Cell Take();

 private:
  JsonTokenType Advance();

  JsonLexContext lexer_;  // At the first token of the next item.
};

}  // namespace firn
