file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(firn-engine ${sources})
firn_layer(firn-engine engine)
if(NOT CMAKE_CXX_FLAGS MATCHES "sanitize") # They bring their own allocator.
  target_link_libraries(firn-engine PRIVATE ${JEMALLOC_LIBRARY})
endif()
target_link_libraries(firn-engine PRIVATE firn_iceberg firn_storage firn_protocol duckdb ${PARQUET_LIBRARY}
                      ${CURL_LIBRARY} ${ZSTD_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(firn-engine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${FIRN_STAGE}/lib)
