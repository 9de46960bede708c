#pragma once

#include <map>
#include <string>
#include <vector>

namespace firn {

// What our own writers make, by fuzz target.
std::map<std::string, std::vector<std::string>> MakeSeeds();

}  // namespace firn
