#include "cli/sandbox/run_code.h"

#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "cli/local/below.h"
#include "lib/file.h"
#include "lib/msg/run_code.h"

#define CODE_MAX (16 * MIB)

static const struct format {
	const char *name, *ending;
	enum {
		AS_TEXT,
		AS_BASE64,
		AS_JSON
	} coding;
} formats[] = {
	{ "text", "txt", AS_TEXT },	  { "html", "html", AS_TEXT },
	{ "markdown", "md", AS_TEXT },	  { "latex", "tex", AS_TEXT },
	{ "svg", "svg", AS_TEXT },	  { "javascript", "js", AS_TEXT },
	{ "png", "png", AS_BASE64 },	  { "jpeg", "jpg", AS_BASE64 },
	{ "pdf", "pdf", AS_BASE64 },	  { "json", "json", AS_JSON },
	{ "data", "data.json", AS_JSON }, { "chart", "chart.json", AS_JSON },
};

static const char *language_of(const char *path)
{
	const char *ending = strrchr(path, '.') ?: "";

	if (strcasecmp(ending, ".js") == 0)
		return "javascript";
	return strcasecmp(ending, ".sh") == 0 ? "sh" : "python";
}

int run_code_read(json_t *request, const char *path, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(CODE_MAX);
	int r = file_read(AT_FDCWD, path, &text);

	if (r == -EMSGSIZE)
		return fail(err, r, "--code: %s is over %llu MiB", path, CODE_MAX / MIB);
	if (r < 0)
		return fail(err, r, "--code: cannot read %s: %s", path, strerror(-r));
	if (!utf8_valid(buf_span(&text)))
		return fail(err, -EILSEQ, "--code: %s is not UTF-8", path);
	if (json_object_update_new(request,
				   json_pack("{s:o,s:s}", "code", json_from_lossy(buf_span(&text)),
					     "language", language_of(path))) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return 0;
}

static int save(int dir, const char *name, const struct format *format, const json_t *value)
{
	cleanup_buf struct buf bytes = BUF_INIT(4 * RUN_RESULTS_BYTES_MAX);

	if (format->coding == AS_JSON) {
		/* json_put() would round the numbers. */
		cleanup_free char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

		return text ? file_write(dir, name, span_text(text), 0666) : -ENOMEM;
	}
	return (format->coding == AS_BASE64 ? json_to_base64 : json_to_bytes)(value, &bytes) ?:
		       file_write(dir, name, buf_span(&bytes), 0666);
}

int run_code_save(const json_t *results, const char *dir, struct error *err)
{
	if (mkdir(dir, 0777) < 0 && errno != EEXIST)
		return fail(err, -errno, "--results: cannot make %s: %m", dir);

	cleanup_close int fd = open(dir, O_SEARCH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return fail(err, -errno, "--results: cannot open %s: %m", dir);
	for (size_t i = 0; i < MIN(json_array_size(results), RUN_RESULTS_MAX); i++) {
		for (size_t f = 0; f < ARRAY_LEN(formats); f++) {
			const json_t *value = json_object_get(json_array_get(results, i),
							      formats[f].name);
			char name[32];

			snprintf(name, sizeof(name), "%zu.%s", i + 1, formats[f].ending);

			int r = value ? save(fd, name, &formats[f], value) : 0;

			if (r < 0)
				return fail(err, r, "--results: cannot write %s/%s: %s", dir, name,
					    strerror(-r));
		}
	}
	return 0;
}
