find_program(PG_CONFIG pg_config HINTS ${CMAKE_PREFIX_PATH}/bin REQUIRED)
execute_process(COMMAND ${PG_CONFIG} --includedir-server OUTPUT_VARIABLE server_headers
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

# firn_extension(TARGET HEADERS FOLDER): FOLDER/pg_firn.so, for the server with those headers.
function(firn_extension target headers folder)
  add_library(${target} MODULE ${sources})
  firn_layer(${target} postgres)
  target_include_directories(${target} SYSTEM PRIVATE ${headers})
  target_link_libraries(${target} PRIVATE firn_protocol ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE -fno-strict-aliasing -fwrapv)  # As PostgreSQL's headers assume.
  # It must load into any server, beside any other C++ library.
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME pg_firn LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

firn_extension(pg_firn ${server_headers} ${FIRN_STAGE}/lib)

# Any other server has a folder in build/servers, where scripts/build puts a link to its headers.
file(GLOB servers CONFIGURE_DEPENDS ${CMAKE_BINARY_DIR}/servers/*)
foreach(server ${servers})
  cmake_path(GET server FILENAME name)
  firn_extension(pg_firn_${name} ${server}/include ${server}/lib)
  set_target_properties(pg_firn_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF EXCLUDE_FROM_ALL ON)
  if(name MATCHES "^[0-9]+$") # For tests alone, where the time to compile matters more.
    target_compile_options(pg_firn_${name} PRIVATE -Og -Wno-maybe-uninitialized)
  endif()
endforeach()

file(GLOB scripts CONFIGURE_DEPENDS sql/*.control sql/*.sql)
foreach(script ${scripts})
  cmake_path(GET script FILENAME name)
  configure_file(${script} ${FIRN_STAGE}/share/extension/${name} COPYONLY)
endforeach()
