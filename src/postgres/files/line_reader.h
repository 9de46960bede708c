#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>

#include "postgres/client/engine_call.h"

namespace firn {

// What a reader has skipped or assumed, for the user to be told.
using Notes = std::set<std::string>;

inline constexpr std::string_view kUtf8ByteOrderMark = "\xef\xbb\xbf";

struct Line {
  int64_t number = 0;
  std::string text;  // With its LF, CRLF or CR.
};

// A text file's lines in UTF-8. With no `encoding`, it may be UTF-8, UTF-16 or Windows-1252, which includes Latin-1.
class LineReader {
 public:
  LineReader(std::string url, std::optional<int> encoding, Notes& notes);

  bool Next(Line& line);
  // The next lines, which stay to be read.
  const std::deque<Line>& Peek(size_t count);

  const std::string& url() const { return url_; }

 private:
  bool Read(Line& line);
  bool Fill();
  void AppendUtf16(std::string_view bytes);
  void Recode(Line& line);
  [[noreturn]] void RefuseEncoding(int64_t line) const;

  const std::string url_;
  std::optional<int> encoding_;
  Notes& notes_;
  std::optional<EngineCall> call_;
  bool is_at_start_ = true;
  std::optional<std::endian> utf16_;
  std::string undecoded_;
  std::optional<bool> seems_utf8_;
  std::string buffer_;
  size_t position_ = 0;
  int64_t lines_read_ = 0;
  std::deque<Line> ahead_;
};

// "line 3 of "x.csv"", and the column if there is one.
std::string Place(const std::string& url, int64_t line, const std::string& column = {});

}  // namespace firn
