// Gives the server's namespace the names of the protocol, which it shares with the driver's client.
#pragma once

#include "wick/internal/os/vfio_user_connection.h"

namespace wick::emu::internal::vfio_user {

using namespace wick::internal::vfio_user;
// The types by name too, so that they hide those of the emulator that are called the same.
using wick::internal::vfio_user::Capabilities;
using wick::internal::vfio_user::Command;
using wick::internal::vfio_user::Connection;
using wick::internal::vfio_user::DeviceInfo;
using wick::internal::vfio_user::DmaAccess;
using wick::internal::vfio_user::DmaMap;
using wick::internal::vfio_user::DmaUnmap;
using wick::internal::vfio_user::Header;
using wick::internal::vfio_user::IrqInfo;
using wick::internal::vfio_user::Message;
using wick::internal::vfio_user::RegionAccess;
using wick::internal::vfio_user::RegionInfo;
using wick::internal::vfio_user::SetIrqs;
using wick::internal::vfio_user::Version;

}  // namespace wick::emu::internal::vfio_user
