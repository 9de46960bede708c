#pragma once

#include <tuple>

// Lists a struct's members once, for the code that sends it between processes (protocol/wire.h).
#define FIRN_FIELDS(...)                          \
  auto Fields() { return std::tie(__VA_ARGS__); } \
  auto Fields() const { return std::tie(__VA_ARGS__); }
