#include "iceberg/file_io.h"

#include <utility>

#include "common/text.h"
#include "common/url.h"

namespace firn::iceberg {

std::optional<FileTag> FileTag::Of(std::string_view path) {
  const std::string_view name = FileNameOf(path);
  const std::vector<std::string> parts = Split(name.substr(0, name.find('.')), '-');
  const auto is_made_of = [](const std::string& part, const char* digits) {
    return part.find_first_not_of(digits) == std::string::npos;
  };
  for (size_t i = 0; i + 2 < parts.size(); ++i) {
    const std::string& number = parts[i + 1];
    if (parts[i].size() == 16 && parts[i + 2].size() == 20 && is_made_of(parts[i] + parts[i + 2], "0123456789abcdef") &&
        !number.empty() && number.size() < 20 && is_made_of(number, "0123456789")) {
      return FileTag{parts[i], std::stoull(number)};
    }
  }
  return std::nullopt;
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

}  // namespace firn::iceberg
