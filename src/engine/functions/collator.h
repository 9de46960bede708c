#pragma once

#include <string>
#include <string_view>

namespace firn::engine {

// PostgreSQL's order of text under a linguistic collation. May be shared between threads.
class Collator {
 public:
  // `description` is an encoded protocol::Collation. The collator lives as long as the process.
  // Throws an internal error if the server's library cannot be had, so that PostgreSQL runs the query.
  static const Collator& Of(std::string_view description);

  virtual ~Collator() = default;

  // Below, at or above zero. As in PostgreSQL, texts that the library takes for equal are ordered by their bytes.
  int Compare(std::string_view a, std::string_view b) const {
    if (a == b) return 0;
    const int order = Collate(a, b);
    return order != 0 ? order : a.compare(b);
  }

  // Bytes that have the order of Compare. Only ICU has them: the C library's strxfrm may contradict its strcoll.
  virtual void MakeSortKey(std::string_view text, std::string& key) const = 0;

 private:
  virtual int Collate(std::string_view a, std::string_view b) const = 0;
};

}  // namespace firn::engine
