#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "common/error.h"

namespace firn {

// A real schema often has several things in the way of a move. This collects them, so that one call names them all.
class Obstacles {
 public:
  // Runs `check`, and records the Error that it throws, unless it has that one already. PostgreSQL's own errors pass
  // through, since only an abort repairs the backend. A relation that was open in `check` when it threw stays open
  // until the abort too, so always end with ThrowIfAny.
  void Check(const std::function<void()>& check) {
    try {
      check();
    } catch (const Error& error) {
      if (std::ranges::count(found_, error.message, &Error::message) == 0) found_.push_back(error);
    }
  }

  // Throws the first obstacle. Its detail gains a line for each of the others, with that one's detail and hint.
  void ThrowIfAny() const {
    if (found_.empty()) return;
    Error first = found_[0];
    for (size_t i = 1; i < found_.size(); ++i) {
      if (!first.detail.empty()) first.detail += "\n";
      first.detail += "Also: " + found_[i].message + ".";
      if (!found_[i].detail.empty()) first.detail += " " + found_[i].detail;
      if (!found_[i].hint.empty()) first.detail += " Hint: " + found_[i].hint;
    }
    throw Error(std::move(first));
  }

 private:
  std::vector<Error> found_;
};

}  // namespace firn
