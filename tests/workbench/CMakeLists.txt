wick_unit_tests(driver_bugs_test.cc faults_test.cc)

wick_program(classic_bugs classic_bugs.cc LINKS plain_verbs)
wick_program(mixed_traffic mixed_traffic.cc LINKS test_support)
if(TARGET mixed_traffic)
  target_compile_options(mixed_traffic PRIVATE -O1)
  add_test(NAME mixed_traffic COMMAND mixed_traffic 300)
endif()

wick_python_test(decode_test.py)
wick_python_test(replay_test.py)
wick_python_test(devices_test.py)
wick_python_test(checker_test.py LABEL stock NEEDS ib_write_bw ibv_devinfo)
wick_python_test(lockstep_test.py LABEL guest NEEDS ib_write_bw ibv_devinfo)
