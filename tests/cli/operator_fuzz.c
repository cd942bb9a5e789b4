/* What an operator's commands read: the first byte chooses the reader. */
#include <assert.h>

#include "cli/node/bundle.h"
#include "cli/node/config_file.h"
#include "cli/node/selftest.h"
#include "cli/pki/fingerprint.h"
#include "cli/terminal/text.h"

static struct error err;

static void read_fingerprint(struct span text)
{
	cleanup_free char *word = strndup((const char *)text.data, text.len);
	char first[FINGERPRINT_SIZE], again[FINGERPRINT_SIZE];

	if (fingerprint_parse(word, first, &err) == 0 ||
	    fingerprint_from_console(text, first, &err) == 0)
		assert(fingerprint_parse(first, again, &err) == 0 && strcmp(first, again) == 0);
}

static void read_address(struct span text)
{
	cleanup_free char *word = strndup((const char *)text.data, text.len);
	struct endpoint first, again;

	if (endpoint_parse_address(&first, word) < 0)
		return;
	assert(endpoint_parse_url(&again, first.url) == 0);
	assert(strcmp(first.host, again.host) == 0 && !strchr(first.host, '/'));
}

static void set_ca(struct span text)
{
	cleanup_buf struct buf out = BUF_INIT(MIB), ca = BUF_INIT(MIB);

	if (config_text_set_ca(text, span_text("A\n"), &out, &err) == 0)
		assert(config_text_ca(buf_span(&out), &ca) == 0 && ca.len == 2);
}

static void bundle(struct span text)
{
	cleanup_free char *shown = NULL;
	size_t len;
	FILE *out = open_memstream(&shown, &len);

	bundle_section(out, "title", text);
	fclose(out);
	assert(text_is_plain(span_of(shown, len)));
	assert(!strstr(shown, "PRIVATE KEY-----") && !strstr(shown + 1, "\n=="));
}

static void judge(struct span text)
{
	cleanup_selftest struct selftest test = SELFTEST_INIT;
	struct verdict verdicts[SELFTEST_CHECKS];

	test.cpus = 2;
	for (size_t i = 0; i < ARRAY_LEN(test.clones); i++)
		buf_put(&test.clones[i].output, text.data, text.len);
	selftest_judge(&test, verdicts);
	assert(strcmp(verdicts[2].name, "randomness") == 0 && !verdicts[2].passed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const readers[])(struct span) = { read_fingerprint, read_address, set_ca,
							bundle, judge };

	if (size > 0)
		readers[data[0] % ARRAY_LEN(readers)](span_of(data + 1, size - 1));
	return 0;
}
