wick_python_test(release_test.py LABEL package NEEDS GTest::gmock ninja python:clang xz)
wick_python_test(headers_test.py LABEL package slow)
