#include "iceberg/avro.h"

#include <algorithm>
#include <format>
#include <stdexcept>
#include <utility>

#include "common/checksum.h"
#include "common/json.h"
#include "common/text.h"
#include "iceberg/compression.h"
#include "iceberg/limits.h"
#include "iceberg/metadata_text.h"

namespace firn::iceberg::avro {
namespace {

constexpr std::string_view kMagic("Obj\x01", 4);
constexpr size_t kSyncBytes = 16;
constexpr char kChecksumKey[] = "firn.crc32";  // Avro's deflate codec has no checksum.
constexpr size_t kMaxHeaderEntries = 1000;
constexpr int kMaxSchemaDepth = 32;
constexpr size_t kMaxSchemaNodes = 100'000;  // Named types that refer to each other can expand exponentially.

std::string_view TakeRaw(std::string_view& input, size_t count) {
  if (count > input.size()) throw std::runtime_error("the Avro data ends early");
  const std::string_view taken = input.substr(0, count);
  input.remove_prefix(count);
  return taken;
}

int64_t TakeLong(std::string_view& input) {
  uint64_t zigzag = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(TakeRaw(input, 1)[0]);
    zigzag |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return static_cast<int64_t>(zigzag >> 1 ^ -(zigzag & 1));
  }
  throw std::runtime_error("an Avro number is too long");
}

std::string_view TakeBytes(std::string_view& input) { return TakeRaw(input, TakeLong(input)); }

std::string ChecksumText(Header& header, std::string_view blocks) {
  return std::format("{:08x}", Crc32(blocks, Crc32(header["avro.schema"] + header["avro.codec"])));
}

// Calls `take_item` for each item of an array or a map.
void TakeBlocks(std::string_view& input, const auto& take_item) {
  while (const int64_t signed_count = TakeLong(input)) {
    if (signed_count < 0) TakeLong(input);  // The block's size in bytes.
    const uint64_t count = signed_count < 0 ? -static_cast<uint64_t>(signed_count) : signed_count;
    if (count > input.size()) throw std::runtime_error("an Avro array is longer than its file");
    for (uint64_t i = 0; i < count; ++i) take_item();
  }
}

}  // namespace

const Value& Value::operator[](FieldId field) const {
  static const Value absent;
  const auto found = std::ranges::find(items, field, &Value::id);
  return found == items.end() ? absent : *found;
}

Reader::Reader(std::string_view file) : file_(file) {
  if (TakeRaw(file_, kMagic.size()) != kMagic) throw std::runtime_error("it is not an Avro file");
  TakeBlocks(file_, [&] {
    const std::string key(TakeBytes(file_));
    header_[key] = TakeBytes(file_);
    CheckLimit(header_.size(), kMaxHeaderEntries, "entries in its header");
  });
  sync_ = TakeRaw(file_, kSyncBytes);
  if (header_.contains(kChecksumKey) && header_[kChecksumKey] != ChecksumText(header_, file_))
    throw std::runtime_error("it fails its checksum");
  root_ = Compile(ParseJson(header_["avro.schema"]), 0);
  named_types_.clear();
}

Reader::Node Reader::Compile(const nlohmann::json& schema, int depth) {
  using enum Node::Shape;
  static const std::map<std::string, Node::Shape> shapes = {
      {"null", kNull},   {"boolean", kBoolean}, {"int", kLong},    {"long", kLong},
      {"float", kFloat}, {"double", kDouble},   {"bytes", kBytes}, {"string", kBytes},
      {"fixed", kFixed}, {"record", kRecord},   {"array", kArray}, {"enum", kLong}};
  if (depth > kMaxSchemaDepth) throw std::runtime_error("the Avro schema is nested too deeply");
  if (++schema_nodes_ > kMaxSchemaNodes) throw std::runtime_error("the Avro schema is too large");

  Node node;
  if (schema.is_array()) {
    node.shape = kUnion;
    for (const auto& branch : schema) node.children.push_back(Compile(branch, depth + 1));
    return node;
  }
  const auto name = (schema.is_object() ? schema.at("type") : schema).get<std::string>();
  const auto shape = shapes.find(name);
  if (const auto named = named_types_.find(name.substr(name.rfind('.') + 1));
      shape == shapes.end() && named != named_types_.end()) {
    return Compile(*named->second, depth + 1);
  }
  if (schema.is_object() && schema.contains("name")) named_types_[schema.at("name")] = &schema;
  if (shape == shapes.end()) throw std::runtime_error("the Avro type " + Quoted(name) + " is unknown");
  node.shape = shape->second;
  node.is_decimal = schema.is_object() && schema.value("logicalType", "") == "decimal";
  if (node.shape == kFixed) node.size = schema.at("size");
  if (node.shape == kArray) node.children.push_back(Compile(schema.at("items"), depth + 1));
  if (node.shape == kRecord) {
    for (const auto& field : schema.at("fields")) {
      node.children.push_back(Compile(field.at("type"), depth + 1));
      node.children.back().id = field.value("field-id", -1);
    }
  }
  return node;
}

Value Reader::Decode(const Node& node) {
  using enum Node::Shape;
  CheckLimit(++record_values_, kMaxAvroRecordValues, "values in one record");
  Value value;
  switch (node.shape) {
    case kNull:
      break;
    case kBoolean:
      value.primitive = TakeRaw(block_, 1)[0] != 0;
      break;
    case kLong:
      value.primitive = TakeLong(block_);
      break;
    case kFloat:
      value.primitive = double{Load<float>(TakeRaw(block_, sizeof(float)).data())};
      break;
    case kDouble:
      value.primitive = Load<double>(TakeRaw(block_, sizeof(double)).data());
      break;
    case kBytes:
    case kFixed: {
      const std::string_view bytes = node.shape == kFixed ? TakeRaw(block_, node.size) : TakeBytes(block_);
      value.primitive = node.is_decimal ? Literal{FromBigEndian(bytes)} : Literal{std::string(bytes)};
      break;
    }
    case kRecord:
      value.items.reserve(node.children.size());
      for (const Node& field : node.children) value.items.push_back(Decode(field));
      break;
    case kArray:
      TakeBlocks(block_, [&] { value.items.push_back(Decode(node.children[0])); });
      break;
    case kUnion:
      value = Decode(node.children.at(TakeLong(block_)));
      break;
  }
  value.id = node.id;
  return value;
}

void Reader::OpenBlock() {
  records_left_ = TakeLong(file_);
  block_ = TakeBytes(file_);
  if (TakeRaw(file_, kSyncBytes) != sync_) throw std::runtime_error("an Avro block has the wrong end marker");
  block_bytes_ = DecompressAvroBlock(header_["avro.codec"], block_);
  block_ = block_bytes_;
  file_bytes_ += block_.size();
  CheckLimit(file_bytes_, kMaxMetadataBytes, "bytes once it is decompressed");
  if (static_cast<uint64_t>(records_left_) > block_.size()) throw std::runtime_error("an Avro block is too short");
}

std::optional<Value> Reader::Next() {
  while (records_left_ == 0) {
    if (!block_.empty()) throw std::runtime_error("an Avro block is longer than its records");
    if (file_.empty()) return std::nullopt;
    OpenBlock();
  }
  --records_left_;
  file_values_ += record_values_;
  record_values_ = 0;
  CheckLimit(file_values_, kMaxAvroValues, "values");
  return Decode(root_);
}

void Writer::PutLong(int64_t value) {
  uint64_t zigzag = static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
  for (; zigzag >= 0x80; zigzag >>= 7) body_ += static_cast<char>(zigzag | 0x80);
  body_ += static_cast<char>(zigzag);
}

void Writer::PutBytes(std::string_view bytes) {
  PutLong(static_cast<int64_t>(bytes.size()));
  PutRaw(bytes);
}

bool Writer::PutPresence(bool present) {
  PutLong(present ? 1 : 0);
  return present;
}

void Writer::PutOptional(const std::optional<int64_t>& value) {
  PutPresence(value.has_value());
  if (value) PutLong(*value);
}

void Writer::PutOptional(const std::optional<std::string>& value) {
  PutPresence(value.has_value());
  if (value) PutBytes(*value);
}

std::string Writer::Finish(const nlohmann::json& schema, Header header) const {
  header["avro.schema"] = schema.dump();
  header["avro.codec"] = "deflate";
  const std::string sync = RandomBytes(kSyncBytes);
  Writer block;
  if (records_ > 0) {
    block.PutLong(records_);
    block.PutBytes(DeflateAvroBlock(body_));
    block.PutRaw(sync);
  }
  header[kChecksumKey] = ChecksumText(header, block.body_);
  Writer file;
  file.PutRaw(kMagic);
  file.PutArray(header, [&](const auto& entry) {
    file.PutBytes(entry.first);
    file.PutBytes(entry.second);
  });
  file.PutRaw(sync);
  file.PutRaw(block.body_);
  return std::move(file.body_);
}

std::string SafeName(std::string_view name) {
  std::string safe;
  for (const unsigned char c : name) {
    const bool is_digit = c >= '0' && c <= '9';
    if (is_digit && safe.empty()) safe += '_';
    const bool allowed = is_digit || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
    safe += allowed ? std::string(1, static_cast<char>(c)) : std::format("_x{:X}", c);
  }
  return safe;
}

}  // namespace firn::iceberg::avro
