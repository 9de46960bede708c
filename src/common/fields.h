#pragma once

// Lists a struct's members once, for the code that sends it between processes (protocol/wire.h).
// Templates, so that a file that sends nothing does not pay to compile them.
#define FIRN_FIELDS(...)                                             \
  void WithFields(const auto& on_fields) { on_fields(__VA_ARGS__); } \
  void WithFields(const auto& on_fields) const { on_fields(__VA_ARGS__); }
