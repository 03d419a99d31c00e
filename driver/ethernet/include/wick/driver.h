// The driver API, but for wick/bond.h, wick/striping.h, wick/tcp.h and wick/virtual_functions.h.
#pragma once

#include "wick/driver/address.h"
#include "wick/driver/clock.h"
#include "wick/driver/cq.h"
#include "wick/driver/dc_target.h"
#include "wick/driver/device.h"
#include "wick/driver/device_memory.h"
#include "wick/driver/ethernet.h"
#include "wick/driver/keys.h"
#include "wick/driver/memory.h"
#include "wick/driver/qp.h"
#include "wick/driver/real_time_clock.h"
#include "wick/driver/srq.h"
#include "wick/driver/uar.h"
#include "wick/driver/work.h"
#include "wick/status_macros.h"
#include "wick/version.h"
