# Only the build of scripts/sanitize can link it. Elsewhere it is known so that the linter sees it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(firn_fuzzer EXCLUDE_FROM_ALL ${sources})
firn_compile_by_folder(firn_fuzzer)
target_link_libraries(firn_fuzzer PRIVATE firn_iceberg firn_protocol firn_storage)
target_include_directories(firn_fuzzer PRIVATE ../unit)
target_link_options(firn_fuzzer PRIVATE -fsanitize=fuzzer)
