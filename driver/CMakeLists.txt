wick_library(driver
  src/adapter_models.cc
  src/address.cc
  src/clock.cc
  src/cq.cc
  src/dc_target.cc
  src/device.cc
  src/device_memory.cc
  src/devx/devx_channel.cc
  src/devx/kernel_steering.cc
  src/errors.cc
  src/ethernet/ethernet_port.cc
  src/ethernet/frame.cc
  src/ethernet/frame_queues.cc
  src/ethernet/frame_rings.cc
  src/ethernet/igmp.cc
  src/ethernet/kernel_stack.cc
  src/ethernet/own_stack.cc
  src/ethernet/rules.cc
  src/keys.cc
  src/memory.cc
  src/os.cc
  src/paging/pager.cc
  src/paging/pin_cache.cc
  src/paging/remap_tracker.cc
  src/paging/wqe_buffers.cc
  src/pci/command_queue.cc
  src/pci/dma_space.cc
  src/pci/event_queue.cc
  src/pci/flow_table.cc
  src/pci/health.cc
  src/pci/page_supplier.cc
  src/pci/pci_boot.cc
  src/pci/pci_channel.cc
  src/pci/pci_device_memory.cc
  src/pci/pci_keys.cc
  src/pci/port.cc
  src/pci/umr_queue.cc
  src/prepared.cc
  src/qp_create.cc
  src/qp_transitions.cc
  src/ring_pool.cc
  src/srq.cc
  src/tracer.cc
  src/uar.cc
  src/vfio/vfio_function.cc
  src/vfio/vfio_setup.cc
  src/write_combining.cc
)
target_link_libraries(wick_driver
  PUBLIC wick::firmware_cmds
  PRIVATE absl::flat_hash_map absl::str_format absl::strings PkgConfig::WICK_RDMA Threads::Threads)

# Apart, so that the shim links no rdma-core: the system's would clash with a program's own copy.
set_source_files_properties(src/devx/devx_channel.cc src/devx/kernel_steering.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
