wick_test(congestion_management_tests agent_test.cc commands_test.cc)

wick_python_test(marks_test.py LABEL stock NEEDS ib_write_bw ibv_rc_pingpong tshark)
wick_python_test(manager_test.py LABEL stock NEEDS ib_write_bw ibccconfig ibccquery opensm)
