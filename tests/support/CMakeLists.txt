wick_can_have(is_possible test_support GTest::gmock)
if(is_possible)
  add_library(test_support STATIC raw.cc records.cc support.cc)
  target_include_directories(test_support PUBLIC .. ${PROJECT_SOURCE_DIR}/driver/ethernet/src)
  set_source_files_properties(records.cc PROPERTIES COMPILE_DEFINITIONS
    "WICK_EVIDENCE=\"${WICK_EVIDENCE}\";WICK_RECORDS=\"${PROJECT_SOURCE_DIR}/tests/records\"")
  target_link_libraries(test_support PUBLIC
    wick::testing GTest::gmock GTest::gtest_main absl::flat_hash_map absl::strings absl::str_format)
endif()

wick_python_test(check_skips_test.py)
