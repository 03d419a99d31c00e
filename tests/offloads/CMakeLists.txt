# The suites that use AnyDevice also run on DevX under wick run, and in guests.
wick_test(offload_tests
  encryption_test.cc
  ordering_test.cc
  rate_group_test.cc
  signature_test.cc
  tags_test.cc
  LINKS PkgConfig::WICK_WIRE
)

wick_python_test(offloads_test.py LABEL stock NEEDS mpi_program mpirun offload_tests ucx_perftest)
wick_python_test(offloads_guests_test.py LABEL guest judge NEEDS offload_tests)
