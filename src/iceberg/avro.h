#pragma once

// Avro container files, as far as manifests need them. Fields are found by their `field-id` attribute, which the
// packaged Avro libraries drop.

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "iceberg/values/schema.h"

namespace firn::iceberg::avro {

// A decoded value: a primitive, a record or an array.
struct Value {
  Literal primitive;
  std::vector<Value> items;  // A record's fields or an array's elements.
  FieldId id = -1;           // As a record's field.

  // A record's field; a NULL value when the record has none with this id.
  const Value& operator[](FieldId field) const;

  // Throws std::bad_variant_access for a value of another type.
  template <class T>
  const T& As() const {
    return std::get<T>(primitive);
  }
  template <class T>
  std::optional<T> IfPresent() const {
    return IsNull(primitive) ? std::nullopt : std::optional<T>(As<T>());
  }
};

using Header = std::map<std::string, std::string>;

// Reads a container's records one at a time. Throws std::exception for bytes that are not valid Avro.
class Reader {
 public:
  explicit Reader(std::string_view file);

  const Header& header() const { return header_; }
  std::optional<Value> Next();

 private:
  struct Node {
    enum class Shape : uint8_t {
      kNull,
      kBoolean,
      kLong,
      kFloat,
      kDouble,
      kBytes,
      kFixed,
      kRecord,
      kArray,
      kUnion,
    };
    Shape shape = Shape::kNull;
    bool is_decimal = false;
    size_t size = 0;
    FieldId id = -1;
    std::vector<Node> children;
  };

  Node Compile(const nlohmann::json& schema, int depth);
  Value Decode(const Node& node);
  void OpenBlock();

  std::string_view file_;
  Header header_;
  std::map<std::string, const nlohmann::json*> named_types_;  // While the schema is compiled.
  size_t schema_nodes_ = 0;
  Node root_;
  std::string_view sync_;
  std::string block_bytes_;
  std::string_view block_;
  int64_t records_left_ = 0;
  size_t record_values_ = 0;
  size_t file_values_ = 0;
  size_t file_bytes_ = 0;
};

// Builds a container. The caller puts each record's values in the order of the schema.
class Writer {
 public:
  void PutLong(int64_t value);
  void PutBytes(std::string_view bytes);
  void PutRaw(std::string_view bytes) { body_ += bytes; }
  // Chooses the branch of a ["null", T] union, and returns `present`.
  bool PutPresence(bool present);
  void PutOptional(const std::optional<int64_t>& value);
  void PutOptional(const std::optional<std::string>& value);

  void PutArray(const auto& items, const auto& put_item) {
    if (!items.empty()) PutLong(static_cast<int64_t>(items.size()));
    for (const auto& item : items) put_item(item);
    PutLong(0);
  }

  void EndRecord() { ++records_; }
  std::string Finish(const nlohmann::json& schema, Header header) const;

 private:
  std::string body_;
  int64_t records_ = 0;
};

// `name` with the characters that Avro forbids escaped as Iceberg's Java library does.
std::string SafeName(std::string_view name);

}  // namespace firn::iceberg::avro
