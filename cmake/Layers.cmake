# firn_compile_by_folder(TARGET): compiles the sources of each folder as one unit, since most of the time for a single
# file goes into templates that its neighbours use too. So names in anonymous namespaces must be unique in a folder.
function(firn_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()

# firn_layer(TARGET FOLDER): lets TARGET, and whatever links it, include "FOLDER/...".
# Each layer has an include root of its own, so a header from a layer that is not linked is not found.
function(firn_layer target folder)
  set(include_root ${CMAKE_BINARY_DIR}/layers/${target})
  get_filename_component(parent ${include_root}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${folder} ${include_root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${include_root})
  firn_compile_by_folder(${target})
endfunction()

# firn_library(TARGET FOLDER LIBRARY...): a layer made of the sources directly in src/FOLDER.
function(firn_library target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  add_library(${target} STATIC ${sources})
  firn_layer(${target} ${folder})
  target_link_libraries(${target} PUBLIC ${ARGN})
endfunction()
