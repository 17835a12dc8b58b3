#include "analysis/occupancy.h"

#include <math.h>

/* From Volta on, an SM has four partitions, each of which hands out registers to whole warps in
 * units of 256. Shared memory comes in units of 256 bytes, and of 128 from Ampere on. */
#define SM_PARTITIONS 4
#define REGISTER_UNIT 256
#define WARP_SIZE 32

static uint64_t round_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) / unit * unit;
}

struct occupancy occupancy_of(const struct kernel_shape *shape, const struct event_device *device) {
    const uint64_t *limits = device->attributes;
    uint64_t threads = (uint64_t)shape->block[0] * shape->block[1] * shape->block[2];
    uint64_t sm_warps = limits[DEVICE_MAX_THREADS_PER_SM] / WARP_SIZE;
    if (!threads || threads > limits[DEVICE_MAX_THREADS_PER_BLOCK] || !sm_warps)
        return (struct occupancy){0, NAN};
    uint64_t warps = (threads - 1) / WARP_SIZE + 1;
    uint64_t blocks = MIN(limits[DEVICE_MAX_BLOCKS_PER_SM], sm_warps / warps);
    if (shape->registers) {
        uint64_t per_warp = round_up((uint64_t)shape->registers * WARP_SIZE, REGISTER_UNIT);
        uint64_t per_partition = limits[DEVICE_REGISTERS_PER_SM] / SM_PARTITIONS / per_warp;
        blocks = MIN(blocks, per_partition * SM_PARTITIONS / warps);
    }
    uint64_t shared_bytes =
        round_up((uint64_t)shape->static_shared_bytes + shape->dynamic_shared_bytes +
                     limits[DEVICE_RESERVED_SHARED_BYTES_PER_BLOCK],
                 limits[DEVICE_COMPUTE_MAJOR] >= 8 ? 128 : 256);
    if (shared_bytes)
        blocks = MIN(blocks, limits[DEVICE_SHARED_BYTES_PER_SM] / shared_bytes);
    return (struct occupancy){(uint32_t)blocks,
                              100.0 * (double)(blocks * warps) / (double)sm_warps};
}
