#include <assert.h>
#include <sys/mman.h>

#include "cli/dev/console.h"
#include "cli/terminal/text.h"
#include "lib/file.h"
#include "lib/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_console struct console console = CONSOLE_INIT(memfd_create("console", MFD_CLOEXEC));
	cleanup_free char *shown = NULL;
	struct span line, words;
	size_t len;
	FILE *out = open_memstream(&shown, &len);

	if (pwrite_all(console.fd, data, size, 0) < 0)
		abort();
	while (console_next(&console, true, &line)) {
		console_classify(line, &words);
		assert(words.data + words.len == line.data + line.len);
		text_put_harmless(out, line);
	}
	fclose(out);
	assert(strlen(shown) == len && !strpbrk(shown, "\x1b\r\n\a\b"));
	return 0;
}
