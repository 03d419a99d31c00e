# A packet's way crosses parts. So the files on it are compiled as one unit, in which the compiler
# can fold their small functions into each other. Without WICK_UNITY each stays in its part.
set(data_path
  adapter/src/adapter.cc
  adapter/src/memory/keys.cc
  adapter/src/queues/receive_queue.cc
  adapter/src/queues/send_queue.cc
  adapter/src/transport/demultiplexer.cc
  adapter/src/transport/doorbells.cc
  adapter/src/transport/engine.cc
  adapter/src/transport/qp.cc
  adapter/src/transport/requester.cc
  adapter/src/transport/requester_responses.cc
  adapter/src/transport/requester_short.cc
  adapter/src/transport/responder.cc
  adapter/src/transport/responder_receives.cc
  adapter/src/transport/responder_replies.cc
  adapter/src/transport/scheduler.cc
  adapter/src/transport/vport.cc
  hosts/src/virtual/virtual_host.cc
  network/src/fabric/fabric.cc
  wire/src/route.cc
)
set(shared_data_path
  hosts/src/process/process_function.cc
  shared-fabric/src/member.cc
  shared-fabric/src/peers.cc
  shared-fabric/src/ring.cc
)
set(frame_path
  adapter/src/ethernet/nic.cc
  adapter/src/ethernet/raw_receive_queue.cc
  adapter/src/ethernet/raw_send_queue.cc
  adapter/src/ethernet/rss.cc
  adapter/src/ethernet/steering.cc
  wire/src/frame_headers.cc
)
if(WICK_UNITY)
  set(folded ${data_path} ${shared_data_path} ${frame_path})
endif()

wick_part(emu/wire WITHOUT ${folded} LINKS PkgConfig::WICK_WIRE)
wick_part(emu/adapter WITHOUT ${folded})
wick_part(emu/scoreboard)
wick_part(emu/network WITHOUT ${folded} LINKS absl::flat_hash_map)
wick_part(emu/shared-fabric WITHOUT ${folded})
wick_part(emu/hosts WITHOUT ${folded})

wick_library(emu PARTS emu/wire emu/adapter emu/scoreboard emu/network emu/shared-fabric emu/hosts)
target_link_libraries(wick_emu
  PUBLIC wick::firmware_cmds
  PRIVATE absl::flat_hash_map absl::str_format absl::strings PkgConfig::WICK_WIRE Threads::Threads)

if(WICK_UNITY)
  add_library(wick_data_paths OBJECT ${folded})
  set_target_properties(wick_data_paths PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${data_path} PROPERTIES UNITY_GROUP data_path)
  set_source_files_properties(${shared_data_path} PROPERTIES UNITY_GROUP shared_data_path)
  set_source_files_properties(${frame_path} PROPERTIES UNITY_GROUP frame_path)
  # Packing neighbouring counters into vectors takes more instructions than it saves.
  target_compile_options(wick_data_paths PRIVATE -fno-tree-slp-vectorize)
  target_include_directories(wick_data_paths PRIVATE adapter/src hosts/src network/src)
  target_link_libraries(wick_data_paths PRIVATE wick_part_emu_hosts)
  target_sources(wick_emu PRIVATE $<TARGET_OBJECTS:wick_data_paths>)
endif()
