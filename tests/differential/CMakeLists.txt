wick_program(random_verbs
  cm_calls.cc link_calls.cc main.cc memory_calls.cc observer.cc port_observer.cc qp_calls.cc
  queue_calls.cc traffic_calls.cc world.cc LINKS plain_verbs)
if(TARGET random_verbs)
  # It runs in guests whose processor is emulated, where its own time counts.
  target_compile_options(random_verbs PRIVATE -O1)
endif()

wick_python_test(differential_test.py LABEL guest judge NEEDS ip link_peer random_verbs)
