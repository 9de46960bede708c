# firn_layer(TARGET FOLDER): lets TARGET, and whatever links it, include "FOLDER/...".
# Each layer has an include root of its own, so a header from a layer that is not linked is not found.
function(firn_layer target folder)
  set(include_root ${CMAKE_BINARY_DIR}/layers/${target})
  get_filename_component(parent ${include_root}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${folder} ${include_root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${include_root})
endfunction()

# firn_library(TARGET FOLDER LIBRARY...): a layer made of the sources directly in src/FOLDER.
function(firn_library target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  add_library(${target} STATIC ${sources})
  firn_layer(${target} ${folder})
  target_link_libraries(${target} PUBLIC ${ARGN})
endfunction()
