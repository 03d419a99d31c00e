wick_python_test(flags_test.py LABEL stock NEEDS ib_write_bw)
wick_python_test(all_flags_test.py LABEL guest judge NEEDS ib_write_bw)
