#pragma once

#include <map>
#include <string>
#include <vector>

namespace firn {

// Valid inputs from our own writers, by the name of their fuzz target.
std::map<std::string, std::vector<std::string>> MakeSeeds();

}  // namespace firn
