// The tables of the objects that a function's commands have made.
#pragma once

#include <map>

#include "transport/frame_side.h"
#include "transport/qp.h"

namespace wick::emu::internal {

class OwnMemory;

struct Objects {
  Objects(Core& core, const Port& port);
  ~Objects();

  // Destroys all but the QPs, which must have gone. Gives how many there were.
  u32 Clear();
  // Children go before their parents.
  u32 ClearSchedulingElements();

  // Each table comes after those that its objects use, so that it is destroyed before them.
  ObjectTable<Object> user_contexts;
  ObjectTable<Object> counter_sets;
  ObjectTable<Uar> uars;
  ObjectTable<Pd> pds;
  ObjectTable<Xrcd> xrcds;
  ObjectTable<Umem> umems;
  DeviceMemory device_memory;
  ProtectionObjects protections;
  ObjectTable<Object> address_mappings;
  ObjectTable<SchedulingElement> scheduling_elements;
  DeviceMemory steering_memory;  // By steering address. The Nic counts its blocks.
  Keys keys;
  Events events;
  ObjectTable<CompletionQueue> cqs;
  ObjectTable<SharedReceiveQueue> srqs;
  OpenPageFaults page_faults;
  std::shared_ptr<OwnMemory> own_memory;  // Null until a QP carries out rendezvous.
  OpenReplies::Rooms spare_reply_rooms;
  ObjectTable<Qp> qps;
  std::map<Gid, std::vector<Ref<Qp>>> multicast_groups;
  std::unique_ptr<FrameSide> frames;    // On InfiniBand, null until a send queue is wanted.
  std::array<Qp*, 2> management_qps{};  // Those that packets call QP 0 and QP 1.
};

}  // namespace wick::emu::internal
