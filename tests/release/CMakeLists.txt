wick_python_test(release_test.py LABEL package NEEDS GTest::gmock ninja python:cffi python:clang xz)
wick_python_test(headers_test.py LABEL package slow)
wick_python_test(manual_test.py)

# The test compiles it by itself. This gives the linters a command for it.
add_library(release_receiver OBJECT EXCLUDE_FROM_ALL receiver.cc)
