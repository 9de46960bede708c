add_library(firn_interposer MODULE interposer.cpp)
target_link_options(firn_interposer PRIVATE -static-libstdc++ -static-libgcc)
