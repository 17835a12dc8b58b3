#include "base/checksum.h"

#include <pthread.h>
#include <string.h>

/* tables[n] advances the checksum past a byte that is followed by n more. */
static uint32_t tables[8][256];

static void tables_fill(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int shift = 1; shift <= 64; shift++) {
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320U : 0);
            if (shift % 8 == 0)
                tables[shift / 8 - 1][byte] = crc;
        }
    }
}

uint32_t checksum_crc32(const void *data, size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tables_fill);
    const unsigned char *bytes = data;
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; size -= 8, bytes += 8) {
        uint64_t word;
        memcpy(&word, bytes, sizeof word);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            crc ^= tables[7 - i][word >> (8 * i) & 0xff];
    }
    for (; size; size--)
        crc = crc >> 8 ^ tables[0][(crc ^ *bytes++) & 0xff];
    return ~crc;
}
