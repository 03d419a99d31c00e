// DPDK's burst calls are inlined into the program, and ring and poll by themselves. So each queue
// gets a burst callback, through DPDK's public interface, which does the adapters' work.
#include "other_libraries.h"
#include "preload.h"

namespace wick::shim {
namespace {

using ReceiveCallback = uint16_t(uint16_t port, uint16_t queue, void** frames, uint16_t count,
                                 uint16_t room, void* argument);
using SendCallback = uint16_t(uint16_t port, uint16_t queue, void** frames, uint16_t count,
                              void* argument);
template <class Callback>
using AddCallback = void*(uint16_t port, uint16_t queue, Callback* callback, void* argument);

// DPDK's own defaults. A queue beyond them is left to the helper thread.
constexpr uint16_t kDpdkPorts = 32, kDpdkQueues = 1024;
// The callback of each queue, which stays when the queue is set up again.
using Callbacks = void* [kDpdkPorts][kDpdkQueues];
Callbacks receive_callbacks, send_callbacks;

// New frames are brought in only once the queue has been emptied. Until then they wait in the
// fabric's ring, which has more room than most receive queues.
uint16_t AfterReceiving(uint16_t, uint16_t, void**, uint16_t count, uint16_t room, void*) {
  if (count < room) LetAdaptersWork();
  return count;
}

// DPDK has no callback after a send, so a burst leaves at the next call of either kind.
uint16_t BeforeSending(uint16_t, uint16_t, void**, uint16_t count, void*) {
  LetAdaptersWork();
  return count;
}

template <class Callback>
void HookQueue(Callbacks& known, uint16_t port, uint16_t queue, Callback* callback,
               const char* add_name, const char* remove_name, const void* caller) {
  const auto add = FindAs<AddCallback<Callback>>(add_name, caller);
  const auto remove = FindAs<int(uint16_t, uint16_t, const void*)>(remove_name, caller);
  if (port >= kDpdkPorts || queue >= kDpdkQueues || add == nullptr || remove == nullptr) return;
  if (known[port][queue] != nullptr) remove(port, queue, known[port][queue]);
  known[port][queue] = add(port, queue, callback, nullptr);
}

}  // namespace

WICK_WRAPPER(int, rte_eth_rx_queue_setup, uint16_t port, uint16_t queue, uint16_t depth,
             unsigned socket, const void* options, void* pool) {
  const void* caller = __builtin_return_address(0);
  const auto set_up =
      FindAs<decltype(Wrapped_rte_eth_rx_queue_setup)>("rte_eth_rx_queue_setup", caller);
  const int result =
      set_up != nullptr ? set_up(port, queue, depth, socket, options, pool) : -ENOTSUP;
  if (result == 0) {
    HookQueue<ReceiveCallback>(receive_callbacks, port, queue, AfterReceiving,
                               "rte_eth_add_rx_callback", "rte_eth_remove_rx_callback", caller);
  }
  return result;
}

WICK_WRAPPER(int, rte_eth_tx_queue_setup, uint16_t port, uint16_t queue, uint16_t depth,
             unsigned socket, const void* options) {
  const void* caller = __builtin_return_address(0);
  const auto set_up =
      FindAs<decltype(Wrapped_rte_eth_tx_queue_setup)>("rte_eth_tx_queue_setup", caller);
  const int result = set_up != nullptr ? set_up(port, queue, depth, socket, options) : -ENOTSUP;
  if (result == 0) {
    HookQueue<SendCallback>(send_callbacks, port, queue, BeforeSending, "rte_eth_add_tx_callback",
                            "rte_eth_remove_tx_callback", caller);
  }
  return result;
}

}  // namespace wick::shim
