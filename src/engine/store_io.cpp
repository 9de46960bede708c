#include "engine/store_io.h"

#include <utility>

#include "common/error.h"
#include "engine/parallel.h"
#include "iceberg/limits.h"

namespace firn::engine {
namespace {

std::string ReadPart(const std::string& path, storage::InputFile& file, int64_t offset, int64_t length) {
  if (std::cmp_greater(length, iceberg::kMaxMetadataBytes))
    throw iceberg::TooLarge(path, std::format("it has more than {} bytes", iceberg::kMaxMetadataBytes));
  std::string bytes(length, 0);
  file.ReadAt(offset, length, bytes.data());
  return bytes;
}

}  // namespace

std::string StoreIo::Read(const std::string& path) {
  const auto file = store_.Open(path, std::nullopt);
  return ReadPart(path, *file, 0, file->size());
}

std::string StoreIo::ReadRange(const std::string& path, int64_t offset, int64_t length) {
  const auto file = store_.Open(path, std::nullopt);
  if (offset < 0 || length < 0 || length > file->size() - offset) throw DamagedFile(path, "it ends early");
  return ReadPart(path, *file, offset, length);
}

void StoreIo::Write(const std::vector<iceberg::NewFile>& files) {
  ParallelFor(files.size(), kIoThreads, [&](size_t i) {
    const auto file = store_.Create(files[i].path);
    file->Write(files[i].bytes);
    file->Commit();
    // Steady commits write hundreds of megabytes of metadata a second, which would push useful pages out.
    if (!files[i].is_read_back) file->ReleaseCachedPages();
  });
}

void StoreIo::ReadMany(size_t count, const std::function<void(size_t)>& read) { ParallelFor(count, kIoThreads, read); }

}  // namespace firn::engine
