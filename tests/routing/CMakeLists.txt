wick_unit_tests(generators_test.cc manager_test.cc routers_test.cc)
if(TARGET unit_tests)
  target_compile_definitions(unit_tests PRIVATE
    WICK_THREE_SUBNETS="${CMAKE_CURRENT_SOURCE_DIR}/three-subnets.topology")
endif()

wick_python_test(routes_test.py LABEL stock judge
  NEEDS ib_write_bw ibnetdiscover ibv_rc_pingpong python:pyverbs rping)
wick_python_test(engines_test.py LABEL stock NEEDS ib_write_bw ibdmchk opensm rping saquery)
