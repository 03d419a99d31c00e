# What real adapters are on record as doing. The tests in ../emu read these tables too.
wick_python_test(link_rates_test.py LABEL stock NEEDS ibdiagnet ibstat ibv_devinfo)
wick_python_test(pyverbs_test.py LABEL stock NEEDS rdma unshare python:pyverbs ${WICK_PACKAGES})
