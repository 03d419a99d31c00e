# DPDK's mlx5 driver on the emulator.
