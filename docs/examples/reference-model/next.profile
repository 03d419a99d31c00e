# An adapter that does not exist yet. What is left out is as on a ConnectX-6.
wick_profile = 2
name = Next
device_id = 0x1fe0
firmware = 50.1.1
link_rate = 800G
general.port_type = 1          # Ethernet.
general.log_max_qp = 19
general.log_max_cq_sz = 23
general@0x400:3:0 = 2          # A capability of our own: how many LEDs it has.
