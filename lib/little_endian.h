/* Numbers as they are sent and stored, on a CPU of either order. cursor_uint() reads them back. */
#pragma once

#include <stdint.h>

#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define LITTLE_ENDIAN_OF(bits, number) __builtin_bswap##bits(number)
#else
#define LITTLE_ENDIAN_OF(bits, number) ((uint##bits##_t)(number))
#endif
