# An adapter that does not exist.
wick_profile = 1
name = Imaginary
device_id = 0x1023
firmware = 40.1.2
board_id = WK_0000000001
virtual_function = no
reserved_qps = 100
completion_vectors = 8

general.log_max_qp = 16
general.log_max_cq_sz = 12
general.log_max_msg = 31
general.dct = no
atomic.atomic_size_qp = 0x8
