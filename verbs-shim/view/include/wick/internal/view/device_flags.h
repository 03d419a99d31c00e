// A device's capabilities as ibv_query_device and `rdma dev` give them.
#pragma once

#include <rdma/ib_user_verbs.h>

#include "wick/fw/capabilities.h"

namespace wick::shim {

inline uint32_t DeviceFlags(const fw::GeneralCaps& caps) {
  uint32_t flags = IB_UVERBS_DEVICE_CHANGE_PHY_PORT | IB_UVERBS_DEVICE_PORT_ACTIVE_EVENT |
                   IB_UVERBS_DEVICE_SYS_IMAGE_GUID | IB_UVERBS_DEVICE_RC_RNR_NAK_GEN |
                   IB_UVERBS_DEVICE_MEM_MGT_EXTENSIONS;
  if (caps.pkv()) flags |= IB_UVERBS_DEVICE_BAD_PKEY_CNTR;
  if (caps.qkv()) flags |= IB_UVERBS_DEVICE_BAD_QKEY_CNTR;
  if (caps.eth_net_offloads()) flags |= IB_UVERBS_DEVICE_RAW_IP_CSUM;
  if (caps.xrc()) flags |= IB_UVERBS_DEVICE_XRC;
  if (caps.imaicl()) flags |= IB_UVERBS_DEVICE_MEM_WINDOW | IB_UVERBS_DEVICE_MEM_WINDOW_TYPE_2B;
  return flags;
}

}  // namespace wick::shim
