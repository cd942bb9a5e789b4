#include "guest/agent/file/names.h"

#include "guest/agent/file/file_path.h"

static int compare(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int names_read(struct names *n, DIR *dir, size_t max)
{
	const struct dirent *item;
	size_t count = 0;

	n->text = BUF_INIT(max * (NAME_MAX + 1));
	while (errno = 0, (item = dir_next(dir))) {
		if (++count > max)
			return -E2BIG;
		if (buf_put_string(&n->text, item->d_name) < 0)
			return -ENOMEM;
	}
	if (errno || count == 0)
		return -errno;
	n->sorted = calloc(count, sizeof(*n->sorted));
	if (!n->sorted)
		return -ENOMEM;

	struct cursor rest = cursor_of(buf_span(&n->text));

	while (n->count < count)
		cursor_string(&rest, &n->sorted[n->count++]);
	qsort(n->sorted, count, sizeof(*n->sorted), compare);
	return 0;
}

void names_done(struct names *n)
{
	free(n->sorted);
	buf_done(&n->text);
}
