wick_test(tcp_tests
  core_test.cc
  peer_test.cc
  stack_test.cc
)

wick_program(tcp_property_test property_test.cc LINKS test_support)
if(TARGET tcp_property_test)
  add_test(NAME tcp_property_test COMMAND tcp_property_test)
  set_tests_properties(tcp_property_test PROPERTIES TIMEOUT 1500 COST 10 LABELS slow)
endif()

wick_program(tcp_partner partner.cc LINKS wick::testing absl::strings)
wick_program(group_member group_member.cc LINKS wick::testing)
wick_python_test(tcp_linux_test.py LABEL slow stock NEEDS tcp_partner ip tshark)
wick_python_test(tcp_guests_test.py LABEL guest judge NEEDS group_member ip)
