add_executable(example_write write.cc)
target_link_libraries(example_write PRIVATE wick::devices)
add_test(NAME example_write COMMAND example_write)
set_tests_properties(example_write PROPERTIES
  ENVIRONMENT WICK_DEVICE=emu PASS_REGULAR_EXPRESSION "^hello over RC")

wick_program(example_lost_ack_test lost_ack_test.cc
  LINKS wick::testing GTest::gmock GTest::gtest_main)
if(TARGET example_lost_ack_test)
  add_test(NAME example_lost_ack_test COMMAND example_lost_ack_test)
endif()

foreach(example feed_handler tcp_echo trading_session)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE wick::devices)
endforeach()

wick_program(trading_session_test trading_session_test.cc
  LINKS wick::testing GTest::gmock GTest::gtest_main)
if(TARGET trading_session_test)
  add_test(NAME trading_session_test COMMAND trading_session_test)
endif()
