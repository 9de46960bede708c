#pragma once

#include <gtest/gtest.h>

#include <filesystem>

#include "common/text.h"

namespace firn {

struct TemporaryFolder {
  TemporaryFolder() { std::filesystem::create_directory(path); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  const std::filesystem::path path = testing::TempDir() + "firn-" + Hex(RandomBytes(8));
};

}  // namespace firn
