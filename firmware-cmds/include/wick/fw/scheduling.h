// Scheduling elements: a tree that shares a port's rate out among groups of queues.
#pragma once

#include "wick/fw/commands.h"

namespace wick::fw {

inline constexpr u8 kNicHierarchy = 3;
enum class ElementType : u8 { kArbiter = 0, kQueueGroup = 4 };
inline constexpr u8 kWeightedRoundRobin = 0;
inline constexpr u32 kSelectShare = 1, kSelectMaxRate = 2;

// clang-format off
// The root's parent is zero. A share or a rate of zero is the default, which for a rate is no limit.
WICK_LAYOUT(SchedulingContext, 0x40,
  (ElementType, element_type,      0x00, 31, 24)
  (u8,          tsar_type,         0x04, 23, 16)
  (u32,         parent_element_id, 0x08)
  (u32,         bw_share,          0x14)
  (u32,         max_average_bw,    0x18));  // In megabits a second.

// As DevX programs make them.
WICK_GENERAL_OBJECT(SchedElem, SCHEDULING_ELEMENT_OBJECT, 0x26, element_id,
  0x90, (u8, scheduling_hierarchy, 0x18, 31, 24) (SchedulingContext, scheduling_context, 0x30));
WICK_GENERAL_MODIFY(SchedElem, SCHEDULING_ELEMENT_OBJECT, element_id,
  0x90, (u64, modify_field_select, 0x10) (u8, scheduling_hierarchy, 0x18, 31, 24)
        (SchedulingContext, scheduling_context, 0x30));

// As Linux does.
WICK_COMMAND(CreateSchedulingElement, CREATE_SCHEDULING_ELEMENT, 0x782,
  0x80, (u8, scheduling_hierarchy, 0x08, 31, 24) (SchedulingContext, scheduling_context, 0x20),
  0x40, (u32, scheduling_element_id, 0x10));
WICK_COMMAND(DestroySchedulingElement, DESTROY_SCHEDULING_ELEMENT, 0x783,
  0x10, (u8, scheduling_hierarchy, 0x08, 31, 24) (u32, scheduling_element_id, 0x0c),
  0x10, );
WICK_COMMAND(ModifySchedulingElement, MODIFY_SCHEDULING_ELEMENT, 0x785,
  0x80, (u8,                scheduling_hierarchy,  0x08, 31, 24)
        (u32,               scheduling_element_id, 0x0c)
        (u32,               modify_bitmask,        0x14)
        (SchedulingContext, scheduling_context,    0x20),
  0x10, );
// clang-format on

}  // namespace wick::fw
