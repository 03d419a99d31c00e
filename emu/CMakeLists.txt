wick_library(emu
  src/adapter.cc
  src/core/core.cc
  src/core/fault_schedule.cc
  src/core/profile.cc
  src/core/profile_text.cc
  src/core/timer.cc
  src/ethernet/headers.cc
  src/ethernet/nic.cc
  src/ethernet/raw_receive_queue.cc
  src/ethernet/raw_send_queue.cc
  src/ethernet/rss.cc
  src/ethernet/steering.cc
  src/fabric/fabric.cc
  src/fabric/fault_grammar.cc
  src/fabric/fault_injector.cc
  src/fabric/fault_set.cc
  src/firmware/capabilities.cc
  src/firmware/command_queue.cc
  src/firmware/dc_commands.cc
  src/firmware/ethernet_commands.cc
  src/firmware/ethernet_counters.cc
  src/firmware/firmware.cc
  src/firmware/init_segment.cc
  src/firmware/management_agent.cc
  src/firmware/memory_commands.cc
  src/firmware/pages.cc
  src/firmware/port_commands.cc
  src/firmware/profile_limits.cc
  src/firmware/qp_commands.cc
  src/firmware/queue_commands.cc
  src/firmware/registers.cc
  src/firmware/ring_placement.cc
  src/firmware/startup_commands.cc
  src/firmware/steering_commands.cc
  src/hosts/capture.cc
  src/hosts/cooked.cc
  src/hosts/iommu.cc
  src/hosts/mapped_memory.cc
  src/hosts/outside.cc
  src/hosts/qemu/guest_memory.cc
  src/hosts/qemu/proxy.cc
  src/hosts/qemu/proxy_device.cc
  src/hosts/qemu/qemu_host.cc
  src/hosts/qemu/qtest.cc
  src/hosts/qemu/stand_in_iommu.cc
  src/hosts/qemu/vfio_user_device.cc
  src/hosts/qemu/vtd.cc
  src/hosts/real-time/channel.cc
  src/hosts/real-time/outside_nic.cc
  src/hosts/real-time/real_time_node.cc
  src/hosts/replay.cc
  src/hosts/shared/directory.cc
  src/hosts/shared/fault_ledger.cc
  src/hosts/shared/member.cc
  src/hosts/shared/messages.cc
  src/hosts/shared/payload_copier.cc
  src/hosts/shared/peers.cc
  src/hosts/shared/port_agent.cc
  src/hosts/shared/process_function.cc
  src/hosts/shared/ring.cc
  src/hosts/shared/roster.cc
  src/hosts/shared/service.cc
  src/hosts/shared/shared_book.cc
  src/hosts/shared/shared_subnet.cc
  src/hosts/shared/spare_descriptor.cc
  src/hosts/shared/subnet_cable.cc
  src/hosts/shared/subnet_service.cc
  src/hosts/slot.cc
  src/hosts/unzipped.cc
  src/hosts/vfio-user/client_memory.cc
  src/hosts/vfio-user/connection.cc
  src/hosts/vfio-user/vectors.cc
  src/hosts/vfio-user/vfio_user_host.cc
  src/hosts/virtual_host.cc
  src/memory/device_memory.cc
  src/memory/dma.cc
  src/memory/keys.cc
  src/memory/memory_move.cc
  src/memory/ordered_copy.cc
  src/memory/umr.cc
  src/monitor/buffer_checker.cc
  src/monitor/monitor.cc
  src/monitor/peer_checker.cc
  src/pci/config_space.cc
  src/queues/completion_queue.cc
  src/queues/event_queue.cc
  src/queues/receive_queue.cc
  src/queues/send_queue.cc
  src/subnet/administrator.cc
  src/subnet/forwarding.cc
  src/subnet/management.cc
  src/subnet/manager.cc
  src/subnet/performance_agent.cc
  src/subnet/subnet.cc
  src/subnet/subnet_agent.cc
  src/subnet/switches.cc
  src/subnet/topology.cc
  src/subnet/topology_parser.cc
  src/transport/dc_target.cc
  src/transport/doorbells.cc
  src/transport/engine.cc
  src/transport/failure.cc
  src/transport/page_faults.cc
  src/transport/port.cc
  src/transport/port_subnet.cc
  src/transport/qp.cc
  src/transport/requester.cc
  src/transport/requester_dc.cc
  src/transport/requester_local.cc
  src/transport/requester_responses.cc
  src/transport/responder.cc
  src/transport/responder_atomics.cc
  src/transport/responder_receives.cc
  src/transport/responder_replies.cc
  src/wire/frame.cc
  src/wire/route.cc
)
target_link_libraries(wick_emu
  PUBLIC wick::firmware_cmds
  PRIVATE absl::str_format absl::strings PkgConfig::WICK_WIRE Threads::Threads)

# Where the whole build is in batches, so is all that is not in a data path's unit.
if(CMAKE_UNITY_BUILD)
  get_target_property(sources wick_emu SOURCES)
  foreach(source IN LISTS sources)
    list(FIND sources ${source} place)
    math(EXPR batch "${place} / ${CMAKE_UNITY_BUILD_BATCH_SIZE}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP batch_${batch})
  endforeach()
endif()

# One unit, so that the compiler can fold the data path's small functions into each other.
if(WICK_UNITY)
  set_target_properties(wick_emu PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endif()
set_source_files_properties(
  src/adapter.cc
  src/fabric/fabric.cc
  src/hosts/virtual_host.cc
  src/memory/keys.cc
  src/queues/receive_queue.cc
  src/queues/send_queue.cc
  src/transport/doorbells.cc
  src/transport/engine.cc
  src/transport/port.cc
  src/transport/qp.cc
  src/transport/requester.cc
  src/transport/requester_responses.cc
  src/transport/responder.cc
  src/transport/responder_receives.cc
  src/transport/responder_replies.cc
  src/wire/route.cc
  PROPERTIES UNITY_GROUP data_path)
set_source_files_properties(
  src/hosts/shared/member.cc
  src/hosts/shared/peers.cc
  src/hosts/shared/process_function.cc
  src/hosts/shared/ring.cc
  PROPERTIES UNITY_GROUP shared_data_path)

# For Wick's own programs, which use the fabric across processes.
add_library(wick_emu_internals INTERFACE)
target_include_directories(wick_emu_internals INTERFACE src)
target_link_libraries(wick_emu_internals INTERFACE wick::emu)
