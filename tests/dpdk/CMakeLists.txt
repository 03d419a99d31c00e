# DPDK's mlx5 driver on the emulator.
wick_python_test(testpmd_test.py LABEL stock NEEDS dpdk-testpmd)
wick_python_test(host_interfaces_test.py LABEL stock NEEDS dpdk-testpmd ip)
wick_python_test(testpmd_guest_test.py LABEL guest judge NEEDS dpdk-testpmd tshark)
wick_python_test(flow_rules_test.py LABEL stock NEEDS dpdk-testpmd tshark)
