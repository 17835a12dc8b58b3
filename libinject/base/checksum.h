/* CRC-32, as zlib and PNG define it. Any thread. */
#pragma once

#include "base/util.h"

uint32_t checksum_crc32(const void *data, size_t size);
