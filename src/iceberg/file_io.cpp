#include "iceberg/file_io.h"

#include <utility>

#include "common/text.h"

namespace firn::iceberg {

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
