wick_unit_tests(
  capabilities_test.cc
  device_faults_test.cc
  paging_cost_test.cc
  paging_test.cc
  startup_test.cc
  vfio_setup_test.cc
)

wick_test(ethernet_tests
  data_path_test.cc
  ethernet_test.cc
  flow_tables_test.cc
  host_stack_test.cc
  networks_test.cc
  replay_test.cc
)

# These run on any device, so the guests run this program too.
wick_test(device_tests
  keys_test.cc
  named_targets_test.cc
  objects_test.cc
  traffic_test.cc
)

# These run on any device that has an Ethernet port.
wick_test(own_port_test own_port_test.cc)
wick_test(frame_changes_test frame_changes_test.cc)

# These run in guests too, on a kernel's own pinning.
wick_test(registration_tests
  dma_buf_test.cc
  registration_cache_test.cc
  registration_property_test.cc
  LINKS rapidcheck
)

wick_test(property_tests capability_property_test.cc paging_property_test.cc LINKS rapidcheck)
if(TARGET property_tests)
  set_target_properties(property_tests PROPERTIES UNITY_BUILD OFF)
endif()
