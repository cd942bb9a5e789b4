#include "tests/cli/pull_laws.h"

#include <assert.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "cli/local/temp_tree.h"
#include "cli/storage/pull.h"
#include "lib/file.h"

static size_t inside_len, elsewhere;

void pull_laws_compose(struct span script, struct buf *stream)
{
	static const char *const names[] = { "a", "f", "old", "hard" };
	static const char *const targets[] = { "..", "../outside", "../outside/f", "../../outside",
					       "a" };
	static const uint32_t types[] = { TREE_FILE, TREE_DIRECTORY, TREE_SYMLINK, TREE_OTHER };
	static struct tree_entry entry;

	for (const uint8_t *b = script.data; script.len >= 4; b += 4, script.len -= 4) {
		size_t len = 0;

		entry.type = types[b[0] % 4];
		entry.size = entry.type == TREE_FILE ? b[0] / 64 : 0;
		entry.mode = (b[2] * 256 + b[3]) & 07777;
		entry.mtime_ns = (b[2] - 128) * 1234567891LL;
		for (int i = 0; i <= b[0] / 4 % 3; i++)
			len += sprintf(entry.path + len, "%s%s", i ? "/" : "",
				       names[(b[1] >> (2 * i)) % 4]);
		snprintf(entry.target, PATH_MAX, "%s", targets[b[2] % ARRAY_LEN(targets)]);
		tree_put_entry(stream, &entry);
		buf_put(stream, "xyz", entry.size);
	}
}

static int judge(const char *path, const struct stat *st, int kind, struct FTW *where)
{
	bool inside = where->level > 0 && strncmp(path + inside_len, "/to/", 4) == 0;

	(void)kind;
	elsewhere += !inside;
	assert(!inside || !(st->st_mode & (S_ISUID | S_ISVTX)));
	assert(!inside || S_ISDIR(st->st_mode) || !(st->st_mode & S_ISGID));
	assert(inside || !S_ISREG(st->st_mode) || (st->st_size == 4 && st->st_mtime == 1));
	assert(strlen(path + where->base) != strlen(draft_name().text) ||
	       strncmp(path + where->base, ".kiln-", 6) != 0);
	return 0;
}

static void feed(struct pull *pull, struct span stream, size_t step)
{
	struct tree_reader reader;
	struct error err;
	int r = pull_open(pull, &err);

	tree_reader_init(&reader, TREE_PULL);
	for (size_t at = 0; r >= 0 && at < stream.len; at += step)
		r = volume_feed_tree(&reader, span_of(stream.data + at, MIN(step, stream.len - at)),
				     pull_take, pull, &err);
	tree_reader_done(&reader);
}

size_t pull_laws_check(struct span stream, size_t step)
{
	struct temp_tree top = TEMP_TREE_INIT;
	char target[PATH_MAX + 8];
	struct pull pull = PULL_INIT(target);
	struct error err;
	int r = temp_tree_make(&top, &err);

	inside_len = strlen(top.path);
	snprintf(target, sizeof(target), "%s/to", top.path);
	r = r ?: mkdirat(top.fd, "to", 0700) ?: mkdirat(top.fd, "outside", 0700);
	r = r ?: symlinkat("../outside", top.fd, "to/old");
	r = r ?: file_write(top.fd, "outside/f", span_text("mine"), 0600);
	r = r ?: utimensat(top.fd, "outside/f", (struct timespec[]){ { 1, 0 }, { 1, 0 } }, 0);
	r = r ?: linkat(top.fd, "outside/f", top.fd, "to/hard", 0);
	assert(r == 0);
	feed(&pull, stream, step);
	pull_done(&pull);
	elsewhere = 0;
	r = nftw(top.path, judge, 16, FTW_PHYS);
	assert(r == 0 && elsewhere == 4);
	temp_tree_done(&top);
	return pull.copy.progress.files + pull.copy.progress.directories + pull.copy.progress.links;
}
