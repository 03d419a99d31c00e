wick_unit_tests(
  attention_test.cc
  card_test.cc
  command_interface_test.cc
  compression_test.cc
  dc_test.cc
  doorbell_merger_test.cc
  forwarding_test.cc
  page_faults_test.cc
  queues_test.cc
  rate_limit_test.cc
  recorded_behaviour_test.cc
  recorded_commands_test.cc
  recorded_completions_test.cc
  reserved_qpn_test.cc
  ring_test.cc
  short_wqe_test.cc
  switches_test.cc
  topology_test.cc
  transport_test.cc
  vendor_gateway_test.cc
  virtual_host_test.cc
  wire_test.cc
  write_combining_test.cc
)

if(TARGET property_tests)
  target_sources(property_tests PRIVATE rc_property_test.cc)
endif()

wick_python_test(wake_up_test.py NEEDS spin)
