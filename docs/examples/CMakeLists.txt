find_package(GTest REQUIRED)

add_executable(example_write write.cc)
target_link_libraries(example_write PRIVATE wick::devices)
add_test(NAME example_write COMMAND example_write)
set_tests_properties(example_write PROPERTIES
  ENVIRONMENT WICK_DEVICE=emu PASS_REGULAR_EXPRESSION "^hello over RC")

add_executable(example_lost_ack_test lost_ack_test.cc)
target_link_libraries(example_lost_ack_test PRIVATE wick::testing GTest::gmock GTest::gtest_main)
add_test(NAME example_lost_ack_test COMMAND example_lost_ack_test)

add_executable(feed_handler feed_handler.cc)
target_link_libraries(feed_handler PRIVATE wick::devices)
