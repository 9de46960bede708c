find_program(PG_CONFIG pg_config REQUIRED)
execute_process(COMMAND ${PG_CONFIG} --includedir-server OUTPUT_VARIABLE server_headers
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(pg_firn MODULE ${sources})
firn_layer(pg_firn postgres)
target_include_directories(pg_firn SYSTEM PRIVATE ${server_headers})
target_link_libraries(pg_firn PRIVATE firn_protocol ${CMAKE_DL_LIBS})
target_compile_options(pg_firn PRIVATE -fno-strict-aliasing -fwrapv)  # As PostgreSQL's headers assume.
# It must load into any server, beside any other C++ library.
target_link_options(pg_firn PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
set_target_properties(pg_firn PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${FIRN_STAGE}/lib)

foreach(file pg_firn.control pg_firn--${PROJECT_VERSION}.sql)
  configure_file(sql/${file} ${FIRN_STAGE}/share/extension/${file} COPYONLY)
endforeach()
