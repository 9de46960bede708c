#include "iceberg/puffin.h"

#include <roaring/roaring64.h>

#include <memory>

#include "common/checksum.h"
#include "common/error.h"
#include "common/json.h"

namespace firn::iceberg {
namespace {

constexpr std::string_view kFileMagic = "PFA1";
constexpr std::string_view kVectorMagic = "\xD1\xD3\x39\x64";
constexpr int kWord = 4;
constexpr FieldId kRowPositionId = 2147483645;

using Bitmap = std::unique_ptr<roaring::api::roaring64_bitmap_t, decltype(&roaring::api::roaring64_bitmap_free)>;

std::string Checksum(std::string_view bytes) { return BigEndian(Crc32(bytes), kWord); }

std::string Serialize(const PositionSet& positions) {
  using namespace roaring::api;
  const Bitmap bitmap(roaring64_bitmap_create(), roaring64_bitmap_free);
  roaring64_bulk_context_t context{};
  positions.ForEach([&](uint64_t position) { roaring64_bitmap_add_bulk(bitmap.get(), &context, position); });
  roaring64_bitmap_run_optimize(bitmap.get());
  std::string bytes(roaring64_bitmap_portable_size_in_bytes(bitmap.get()), 0);
  roaring64_bitmap_portable_serialize(bitmap.get(), bytes.data());
  return bytes;
}

}  // namespace

std::string WriteDeletionVector(const PositionSet& positions, DataFile& entry) {
  const std::string body = std::string(kVectorMagic) + Serialize(positions);
  const std::string blob = BigEndian(body.size(), kWord) + body + Checksum(body);
  entry.format = kPuffinFormat;
  entry.record_count = static_cast<int64_t>(positions.Count());
  entry.content_offset = kFileMagic.size();
  entry.content_bytes = blob.size();

  const nlohmann::json description = {{"type", "deletion-vector-v1"},
                                      {"fields", nlohmann::json::array({kRowPositionId})},
                                      {"snapshot-id", -1},
                                      {"sequence-number", -1},
                                      {"offset", kFileMagic.size()},
                                      {"length", blob.size()},
                                      {"properties",
                                       {{"referenced-data-file", entry.referenced_data_file.value_or("")},
                                        {"cardinality", std::to_string(entry.record_count)}}}};
  const std::string footer =
      nlohmann::json{{"blobs", nlohmann::json::array({description})}, {"properties", {{"created-by", "pg_firn"}}}}
          .dump();
  const std::string magic(kFileMagic);
  const std::string no_flags = LittleEndian(int32_t{0});
  std::string file =
      magic + blob + magic + footer + LittleEndian(static_cast<int32_t>(footer.size())) + no_flags + magic;
  entry.bytes = std::ssize(file);
  return file;
}

PositionSet ReadDeletionVector(const DataFile& entry, std::string_view blob, int64_t data_rows) {
  using namespace roaring::api;
  if (blob.size() < size_t{3} * kWord) throw DamagedFile(entry.path, "a deletion vector is cut short");
  const std::string_view body = blob.substr(kWord, blob.size() - size_t{2} * kWord);
  if (!blob.starts_with(BigEndian(body.size(), kWord)) || !body.starts_with(kVectorMagic) ||
      !blob.ends_with(Checksum(body))) {
    throw DamagedFile(entry.path, "a deletion vector fails its checksum");
  }
  const Bitmap bitmap(roaring64_bitmap_portable_deserialize_safe(body.data() + kWord, body.size() - kWord),
                      roaring64_bitmap_free);
  const char* reason = nullptr;
  if (!bitmap || !roaring64_bitmap_internal_validate(bitmap.get(), &reason) ||
      roaring64_bitmap_maximum(bitmap.get()) >= static_cast<uint64_t>(data_rows)) {
    throw DamagedFile(entry.path, "a deletion vector is not a set of its data file's positions");
  }
  PositionSet positions;
  const auto add = [](uint64_t position, void* set) {
    static_cast<PositionSet*>(set)->Add(position);
    return true;
  };
  roaring64_bitmap_iterate(bitmap.get(), add, &positions);
  return positions;
}

}  // namespace firn::iceberg
