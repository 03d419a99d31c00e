wick_test(fabric_tests adaptive_test.cc congestion_test.cc reduction_test.cc sleep_test.cc)

wick_python_test(sim_test.py)
wick_python_test(sim_targets_test.py LABEL stock NEEDS opensm)
wick_python_test(sim_report_test.py LABEL stock NEEDS chromium)
