/* Where CUPTI may be on this machine. Any thread. */
#pragma once

#include <stdbool.h>

/* Offers paths, best first, until `accept` takes one. A setting is the only place tried. */
bool locate_cupti(const char *setting, int newest_major, bool (*accept)(void *, const char *path),
                  void *context);
