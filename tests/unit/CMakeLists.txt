find_package(GTest REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(firn_unit_tests ${sources})
target_link_libraries(firn_unit_tests PRIVATE firn_iceberg firn_protocol GTest::gmock GTest::gtest_main)
