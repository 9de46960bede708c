find_package(OpenSSL REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(firn-rest ${sources})
firn_layer(firn-rest rest_server)
# Its time goes into waiting, so the time to compile Boost's templates matters more.
target_compile_options(firn-rest PRIVATE -Og -Wno-mismatched-new-delete)
target_link_libraries(firn-rest PRIVATE firn_protocol OpenSSL::SSL Threads::Threads rt)
set_target_properties(firn-rest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${FIRN_STAGE}/lib)
