#include "storage/parquet_seal.h"

#include <algorithm>
#include <format>
#include <mutex>

#include "common/checksum.h"
#include "common/error.h"
#include "common/numbers.h"

namespace firn::storage {
namespace {

constexpr int64_t kSealBlockBytes = 64 << 10;
constexpr std::string_view kSealMagic = "FIRNSUM1";
constexpr int64_t kSumBytes = sizeof(uint32_t);
constexpr int64_t kSealEndBytes = 2 * kSumBytes + kSealMagic.size();
constexpr int64_t kParquetEndBytes = 8;  // The footer's length, and "PAR1".

int64_t SealBlocksOf(int64_t bytes) { return (bytes + kSealBlockBytes - 1) / kSealBlockBytes; }

// Reads the last bytes of a file. It reads more than is asked for, so that one request usually gets both footer and
// seal.
class Tail {
 public:
  explicit Tail(InputFile& file) : file_(file) {}

  std::string_view Last(int64_t count) {
    if (count > std::ssize(bytes_)) {
      bytes_.resize(std::min(file_.size(), count + kSealBlockBytes / 4));
      file_.ReadAt(file_.size() - std::ssize(bytes_), std::ssize(bytes_), bytes_.data());
    }
    return std::string_view(bytes_).substr(bytes_.size() - count);
  }

 private:
  InputFile& file_;
  std::string bytes_;
};

}  // namespace

void SealMaker::Add(std::string_view bytes) {
  while (!bytes.empty()) {
    if (bytes_ % kSealBlockBytes == 0) sums_.push_back(0);
    const std::string_view part = bytes.substr(0, kSealBlockBytes - bytes_ % kSealBlockBytes);
    sums_.back() = Crc32(part, sums_.back());
    bytes_ += std::ssize(part);
    bytes.remove_prefix(part.size());
  }
}

std::string SealMaker::Finish(std::string_view footer) const {
  std::string seal;
  for (const uint32_t sum : sums_) seal += LittleEndian(sum);
  const uint32_t own_sum = Crc32(footer, Crc32(seal));
  return seal + LittleEndian(static_cast<uint32_t>(sums_.size())) + LittleEndian(own_sum) + std::string(kSealMagic);
}

class SealChecker::Input : public InputFile {
 public:
  Input(LruCache<Seal>& seals, std::string url, std::unique_ptr<InputFile> file, bool checks_once)
      : seals_(seals), url_(std::move(url)), file_(std::move(file)), checks_once_(checks_once) {}

  int64_t size() const override { return file_->size(); }
  std::string version() const override { return file_->version(); }

  void ReadAt(int64_t offset, int64_t count, void* out) override {
    const Seal& seal = GetSeal();
    const int64_t first = offset / kSealBlockBytes;
    const int64_t end = SealBlocksOf(std::min(offset + count, seal.covered_bytes));
    if (offset < 0 || offset >= seal.covered_bytes || count <= 0 ||
        std::all_of(seal.passed.begin() + first, seal.passed.begin() + end, std::identity())) {
      file_->ReadAt(offset, count, out);
      return;
    }
    const int64_t start = first * kSealBlockBytes;
    std::string bytes(std::max(offset + count, std::min(end * kSealBlockBytes, seal.covered_bytes)) - start, 0);
    file_->ReadAt(start, std::ssize(bytes), bytes.data());
    const std::string_view covered = std::string_view(bytes).substr(0, seal.covered_bytes - start);
    for (int64_t block = first; block < end; ++block) {
      if (Crc32(covered.substr(block * kSealBlockBytes - start, kSealBlockBytes)) != seal.sums[block])
        throw DamagedFile(url_, std::format("the block at byte {} fails its checksum", block * kSealBlockBytes));
      seal.passed[block] = checks_once_;
    }
    bytes.copy(static_cast<char*>(out), count, offset - start);
  }

 private:
  // Loads the seal at the first read, not when the file is opened: the disk cache may answer every read.
  const Seal& GetSeal() {
    const std::lock_guard lock(mutex_);
    if (seal_) return *seal_;
    const std::string key = url_ + "\n" + file_->version();
    seal_ = seals_.Find(key);
    if (seal_) return *seal_;
    Seal seal = ReadSeal();
    const size_t memory = seal.sums.size() * (kSumBytes + 1);
    seal_ = seals_.Put(key, std::move(seal), memory);
    return *seal_;
  }

  Seal ReadSeal() const {
    Tail tail(*file_);
    if (size() < kParquetEndBytes || !tail.Last(kParquetEndBytes).ends_with("PAR1"))
      throw DamagedFile(url_, "it does not end as a Parquet file does");
    const int64_t footer_bytes = kParquetEndBytes + Load<uint32_t>(tail.Last(kParquetEndBytes).data());
    const std::string end(
        footer_bytes + kSealEndBytes > size() ? "" : tail.Last(footer_bytes + kSealEndBytes).substr(0, kSealEndBytes));
    if (!end.ends_with(kSealMagic)) throw DamagedFile(url_, "its checksums are not before its footer");

    const int64_t blocks = Load<uint32_t>(end.data());
    Seal seal{size() - footer_bytes - kSealEndBytes - blocks * kSumBytes};
    if (seal.covered_bytes < 0 || SealBlocksOf(seal.covered_bytes) != blocks)
      throw DamagedFile(url_, "it is not as long as it was");
    const std::string_view sums = tail.Last(size() - seal.covered_bytes).substr(0, blocks * kSumBytes);
    if (Crc32(tail.Last(footer_bytes), Crc32(sums)) != Load<uint32_t>(end.data() + kSumBytes))
      throw DamagedFile(url_, "its footer fails its checksum");
    for (int64_t block = 0; block < blocks; ++block) seal.sums.push_back(Load<uint32_t>(&sums[block * kSumBytes]));
    seal.passed = std::vector<std::atomic<bool>>(blocks);
    return seal;
  }

  LruCache<Seal>& seals_;
  const std::string url_;
  const std::unique_ptr<InputFile> file_;
  const bool checks_once_;
  std::mutex mutex_;
  LruCache<Seal>::Shared seal_;
};

std::unique_ptr<InputFile> SealChecker::Checked(std::string url, std::unique_ptr<InputFile> file, bool checks_once) {
  return std::make_unique<Input>(seals_, std::move(url), std::move(file), checks_once);
}

}  // namespace firn::storage
