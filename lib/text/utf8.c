#include "lib/text/utf8.h"

static bool continues(uint8_t byte)
{
	return (byte & 0xc0) == 0x80;
}

static size_t announced_len(uint8_t first)
{
	if (first < 0xc0 || first >= 0xf8)
		return 1;
	return 2 + (first >= 0xe0) + (first >= 0xf0);
}

size_t utf8_whole(struct span bytes)
{
	for (size_t back = 1; back < UTF8_CHAR_MAX && back <= bytes.len; back++) {
		uint8_t byte = bytes.data[bytes.len - back];

		if (!continues(byte))
			return bytes.len - (announced_len(byte) > back ? back : 0);
	}
	return bytes.len;
}

size_t utf8_orphans(struct span bytes)
{
	size_t n = 0;

	while (n < UTF8_CHAR_MAX - 1 && n < bytes.len && continues(bytes.data[n]))
		n++;
	return n;
}
