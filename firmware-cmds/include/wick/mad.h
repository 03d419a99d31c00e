// Management datagrams, with the firmware's view of a port beside them.
#pragma once

#include "wick/fw/port.h"
#include "wick/mad_layouts.h"
