wick_program(survival_tests child.cc delivery_test.cc errors_test.cc posix_test.cc
  LINKS plain_verbs GTest::gtest_main)

# A sanitizer has its own ideas about vfork, address space and a main thread that exits.
wick_python_test(survival_test.py LABEL stock NEEDS rping survival_tests unshare valgrind)
