// What firing a prepared TCP send needs of its connection, kept ready between the stack's turns.
#pragma once

#include "wick/driver/ethernet.h"

namespace wick::internal {

struct TcpConnectionState;
struct TcpFastPath;

// What a stack's frames carried, for their timestamps, and which connections have fired.
struct TcpSendLog {
  struct Entry {
    uint64_t frame = UINT64_MAX;  // Its number in the queue.
    uint64_t connection = 0, end = 0;
    bool is_retransmission = false;
  };

  Entry& For(uint64_t frame) { return entries[frame & mask]; }

  std::vector<Entry> entries;
  uint64_t mask = 0;
  TcpFastPath* fired = nullptr;  // The first of those that the stack has yet to catch up with.
};

struct TcpFastPath {
  // The next segment's TCP header after its ports, from the sequence number on, in network order.
  std::array<uint32_t, 4> header{};
  uint32_t room = 0;  // How many bytes may go at once.
  TxQueue* queue = nullptr;

  uint8_t* copy_to = nullptr;  // In the send buffer, for retransmission.
  uint64_t connection = 0;
  uint64_t end = 0;      // Of all that the program has written.
  uint64_t firings = 0;  // Since the stack last caught up.
  TcpSendLog* log = nullptr;
  TcpFastPath* next_fired = nullptr;
  TcpConnectionState* owner = nullptr;  // Null once the connection has gone.
};

}  // namespace wick::internal
