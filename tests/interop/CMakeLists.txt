wick_unit_tests(
  registered_device_test.cc
  vfio_user_client_test.cc
  vfio_user_copies_test.cc
  vfio_user_test.cc
)

add_library(preloaded_device MODULE preloaded_device.cc)
target_link_libraries(preloaded_device PRIVATE wick::devices wick::emu)
set_target_properties(preloaded_device PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
wick_python_test(serve_test.py)
wick_python_test(serve_programs_test.py LABEL stock NEEDS ibv_rc_pingpong)

# Needs a guest's Soft-RoCE, so only vfio_test.py runs it.
wick_program(soft_roce_test soft_roce_test.cc LINKS test_support PkgConfig::WICK_RDMA)

wick_program(objects_by_driver objects_by_driver.cc LINKS test_support)
wick_program(objects_by_verbs objects_by_verbs.cc LINKS plain_verbs)

wick_program(dma_buf_verbs_tests dma_buf_verbs_test.cc
  LINKS plain_verbs wick::firmware_cmds GTest::gtest_main)
wick_python_test(registration_test.py LABEL stock
  NEEDS dma_buf_verbs_tests registration_tests valgrind)
wick_python_test(registration_guests_test.py LABEL guest judge
  NEEDS dma_buf_verbs_tests registration_tests)

wick_python_test(commands_test.py LABEL guest judge
  NEEDS objects_by_driver objects_by_verbs ucx_perftest ${WICK_PACKAGES}/usr/src)
wick_python_test(profile_guests_test.py LABEL guest judge NEEDS ibv_devinfo)
wick_python_test(ptp_test.py LABEL guest judge NEEDS ${WICK_PACKAGES}/usr/sbin/ptp4l)
wick_python_test(routed_guests_test.py LABEL guest judge)
wick_python_test(vendor_tools_test.py LABEL guest judge NEEDS ethtool mstlink)
wick_python_test(current_guests_test.py LABEL guest judge NEEDS ibv_devinfo)
wick_python_test(ethernet_test.py LABEL guest NEEDS ethtool frame_changes_test own_port_test
  python:pyverbs)
wick_python_test(linux_drivers_test.py LABEL guest NEEDS device_tests ibv_devinfo verbs_tests)
wick_python_test(linux_pyverbs_test.py LABEL guest judge NEEDS python:pyverbs)
wick_python_test(vfio_test.py LABEL guest NEEDS device_tests ibv_devinfo verbs_tests)
wick_python_test(vm_launcher_test.py LABEL guest)
