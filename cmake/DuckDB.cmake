# The target `duckdb`: conda-forge's library, with the headers from DuckDB's own source package of the same version.
set(FIRN_DUCKDB_VERSION 1.5.1)
set(duckdb_sha256 b370d1620a34a4538ef66524fcee9de8171fa263c701036a92bc0b4c1f2f9c6d)
set(duckdb_folder ${PROJECT_SOURCE_DIR}/build/duckdb)
set(duckdb_source duckdb-${FIRN_DUCKDB_VERSION}/external/duckdb)

if(NOT EXISTS ${duckdb_folder}/complete)
  message(STATUS "Fetching the headers of DuckDB ${FIRN_DUCKDB_VERSION}")
  find_program(UNEARTH unearth REQUIRED)
  set(archive ${duckdb_folder}/duckdb-${FIRN_DUCKDB_VERSION}.tar.gz)
  set(index_option "")
  if(DEFINED ENV{PIP_INDEX_URL})
    set(index_option --index-url $ENV{PIP_INDEX_URL})
  endif()
  file(MAKE_DIRECTORY ${duckdb_folder})
  execute_process(COMMAND ${UNEARTH} ${index_option} --no-binary -d ${duckdb_folder} duckdb==${FIRN_DUCKDB_VERSION}
                  OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  file(SHA256 ${archive} found_sha256)
  if(NOT found_sha256 STREQUAL duckdb_sha256)
    file(REMOVE ${archive})
    message(FATAL_ERROR "DuckDB's source package has the checksum ${found_sha256}, not ${duckdb_sha256}")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${duckdb_folder} PATTERNS "${duckdb_source}/src/include/*")
  file(REMOVE ${archive})
  file(TOUCH ${duckdb_folder}/complete)
endif()

find_library(DUCKDB_LIBRARY duckdb REQUIRED)
add_library(duckdb SHARED IMPORTED)
set_target_properties(duckdb PROPERTIES
  IMPORTED_LOCATION ${DUCKDB_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${duckdb_folder}/${duckdb_source}/src/include
  INTERFACE_COMPILE_DEFINITIONS FIRN_DUCKDB_VERSION="v${FIRN_DUCKDB_VERSION}")
