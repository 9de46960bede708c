#include "iceberg/file_io.h"

#include <algorithm>
#include <format>
#include <utility>

#include "common/numbers.h"
#include "common/text.h"
#include "common/url.h"
#include "iceberg/values/version_address.h"

namespace firn::iceberg {
namespace {

constexpr char kVersionSuffix[] = ".metadata.json";
constexpr char kVersionTagSeparator = 'x';

bool IsHexOfLength(const std::string& text, size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::optional<FileTag> TagFromParts(const std::string& owner, const std::string& transaction) {
  if (!IsHexOfLength(owner, 16) || transaction.empty() || transaction.size() >= 20 ||
      transaction.find_first_not_of("0123456789") != std::string::npos) {
    return std::nullopt;
  }
  return FileTag{owner, std::stoull(transaction)};
}

}  // namespace

std::optional<FileTag> FileTag::Of(std::string_view path) {
  const std::vector<std::string> by_dots = Split(FileNameOf(path), '.');
  if (by_dots.size() == 4 && path.ends_with(kVersionSuffix)) {
    const std::vector<std::string> parts = Split(by_dots[1], kVersionTagSeparator);
    return parts.size() == 2 ? TagFromParts(parts[0], parts[1]) : std::nullopt;
  }
  // Every other file has a UniqueName, as the metadata files of release 0.2 have too.
  const std::vector<std::string> parts = Split(by_dots.at(0), '-');
  for (size_t i = 0; i + 2 < parts.size(); ++i) {
    if (!IsHexOfLength(parts[i + 2], 20)) continue;
    if (auto tag = TagFromParts(parts[i], parts[i + 1])) return tag;
  }
  return std::nullopt;
}

std::optional<int64_t> VersionNumberOf(std::string_view path) {
  const std::string_view name = FileNameOf(path);
  return ParseWholeNumber(name.substr(0, name.find('-')));
}

FileNamer::FileNamer(std::string table_folder, std::string tag)
    : folder_(std::move(table_folder)), tag_(std::move(tag)) {}

std::string FileNamer::UniqueName() const { return tag_ + "-" + Hex(RandomBytes(10)); }

// Partitions get no folders: manifests hold their values, and users' data stays out of paths.
std::string FileNamer::DataPath(std::string_view suffix) const {
  return folder_ + "/data/" + UniqueName() + std::string(suffix);
}

std::string FileNamer::MetadataPath(std::string_view prefix, std::string_view suffix) const {
  return folder_ + "/metadata/" + std::string(prefix) + UniqueName() + std::string(suffix);
}

// Other engines take the next version number from the current file's name. pyiceberg starts again at 0 unless that name
// is a number, a UUID and at most one more word, which is meant for a codec. So the tag is written as that one word.
// Readers ignore any word there but "gz".
std::string FileNamer::VersionPath(int64_t number) const {
  if (names_drafts_) return MetadataPath("", kDraftSuffix);
  std::string word = tag_;
  std::ranges::replace(word, '-', kVersionTagSeparator);
  return std::format("{}/metadata/{:05}-{}.{}{}", folder_, number, RandomUuid(), word, kVersionSuffix);
}

FileNamer FileNamer::ForDrafts() const {
  FileNamer namer = *this;
  namer.names_drafts_ = true;
  return namer;
}

}  // namespace firn::iceberg
