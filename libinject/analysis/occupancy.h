/* How many of a kernel's blocks fit on an SM. Any thread. */
#pragma once

#include "record/event.h"

struct occupancy {
    uint32_t blocks_per_sm; /* resident at once; 0 if the device or the shape is not known */
    double theoretical_pct; /* of the SM's warps; NaN likewise */
};

struct occupancy occupancy_of(const struct kernel_shape *shape, const struct event_device *device);
