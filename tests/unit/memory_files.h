#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "common/error.h"
#include "iceberg/file_io.h"
#include "storage/object_store.h"

namespace firn {

class MemoryIo : public iceberg::FileIo {
 public:
  std::string Read(const std::string& path) override {
    const std::lock_guard lock(mutex_);
    return files.at(path);
  }
  std::string ReadRange(const std::string& path, int64_t offset, int64_t length) override {
    return Read(path).substr(offset, length);
  }
  void Write(const std::vector<iceberg::NewFile>& written) override {
    const std::lock_guard lock(mutex_);
    for (const iceberg::NewFile& file : written) files[file.path] = file.bytes;
  }

  std::map<std::string, std::string> files;

 private:
  std::mutex mutex_;
};

class StringInput : public storage::InputFile {
 public:
  explicit StringInput(std::string_view content) : content_(content) {}

  int64_t size() const override { return std::ssize(content_); }
  std::string version() const override { return "1"; }
  void ReadAt(int64_t offset, int64_t count, void* out) override {
    if (offset < 0 || offset + count > size()) throw DamagedFile("string", "it ends early");
    content_.copy(static_cast<char*>(out), count, offset);
  }

 private:
  std::string_view content_;
};

inline std::string ReadFrom(storage::InputFile& file, int64_t offset, int64_t count) {
  std::string bytes(count, 0);
  file.ReadAt(offset, count, bytes.data());
  return bytes;
}

}  // namespace firn
