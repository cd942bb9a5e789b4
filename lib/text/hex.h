/* Bytes as lower-case hexadecimal. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#define HEX_SIZE(bytes) (2 * (bytes) + 1)

/* text has room for HEX_SIZE(len). */
static inline void hex_encode(char *text, const uint8_t *bytes, size_t len)
{
	text[0] = '\0';
	for (size_t i = 0; i < len; i++)
		snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}
