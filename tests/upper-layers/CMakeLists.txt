set(storage_programs
  ${WICK_PACKAGES}/etc/iscsi ${WICK_PACKAGES}/usr/sbin/exportfs ${WICK_PACKAGES}/usr/sbin/ibsrpdm)
wick_python_test(upper_layers_test.py LABEL guest judge NEEDS ${storage_programs} rdma)
wick_python_test(protection_test.py LABEL guest judge NEEDS ${storage_programs})

# Debian 13 has no uDAPL.
cmake_host_system_information(RESULT codename QUERY DISTRIB_VERSION_CODENAME)
if(codename STREQUAL bookworm)
  wick_python_test(udapl_test.py LABEL stock judge NEEDS dtest)
endif()
