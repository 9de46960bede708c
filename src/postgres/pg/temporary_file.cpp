#include "postgres/pg/temporary_file.h"

namespace firn {
namespace {

constexpr size_t kMostBytesAtOnce = 1 << 20;

// Call it through Pg, with the result of a transfer of `expected` bytes.
void CheckTransfer(ssize_t transferred, size_t expected, File file) {
  if (std::cmp_equal(transferred, expected)) return;
  if (transferred >= 0) errno = ENOSPC;
  ereport(ERROR, errcode_for_file_access(), errmsg("could not use temporary file \"%s\": %m", FilePathName(file)));
}

}  // namespace

void TemporaryFile::Append(std::string_view bytes) {
  for (size_t done = 0; done < bytes.size(); done += kMostBytesAtOnce) {
    const std::string_view part = bytes.substr(done, kMostBytesAtOnce);
    Pg([&] {
      CheckTransfer(FileWrite(file_, const_cast<char*>(part.data()), part.size(), static_cast<off_t>(size_ + done),
                              WAIT_EVENT_BUFFILE_WRITE),
                    part.size(), file_);
    });
  }
  size_ += bytes.size();
}

Buffer TemporaryFile::Read(uint64_t offset, size_t count) const {
  Buffer bytes;
  for (size_t done = 0; done < count; done += kMostBytesAtOnce) {
    const size_t part = std::min(count - done, kMostBytesAtOnce);
    char* out = bytes.Extend(part);
    Pg([&] {
      CheckTransfer(FileRead(file_, out, part, static_cast<off_t>(offset + done), WAIT_EVENT_BUFFILE_READ), part,
                    file_);
    });
  }
  return bytes;
}

}  // namespace firn
