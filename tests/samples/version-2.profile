# Each thing that version 2 added.
wick_profile = 2
name = Sample
vendor_id = 0x1234
device_id = 0x0001
ports = 2
link_rate = 800G
general.port_type = 1
general.log_max_cq_sz = 23
general@0x400:7:4 = 5
0x30@0x00:31 = yes
