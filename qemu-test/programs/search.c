/* search TEXT PID|PATH...: prints in how many MiB of those processes' memory or files it stands. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "lib/util.h"

static const char *text;
static unsigned long found;

/* Each piece overlaps the next. Returns how far it could read. */
static uint64_t search(int fd, uint64_t at, uint64_t end)
{
	static char piece[MIB + KIB];
	ssize_t n;

	for (; at < end && (n = pread(fd, piece, MIN(sizeof(piece), end - at), (off_t)at)) > 0;
	     at += MIN((size_t)n, MIB))
		found += memmem(piece, n, text, strlen(text)) != NULL;
	return at;
}

/* A sandbox's disk is nearly all holes. */
static void search_file(int fd)
{
	for (off_t at = 0, end; (at = lseek(fd, at, SEEK_DATA)) >= 0; at = end) {
		end = lseek(fd, at, SEEK_HOLE);
		if (search(fd, at, end) < (uint64_t)end)
			err(1, "read a file");
	}
}

static void search_process(const char *pid)
{
	char path[64], line[4096], *rest;

	snprintf(path, sizeof(path), "/proc/%s/mem", pid);

	cleanup_close int memory = open(path, O_RDONLY);

	snprintf(path, sizeof(path), "/proc/%s/maps", pid);

	FILE *maps = fopen(path, "r");

	if (memory < 0 || !maps)
		err(1, "%s", path);
	while (fgets(line, sizeof(line), maps)) {
		uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);

		/* What it cannot write it did not put there; KVM's own pages cannot be read. */
		if (rest[2] == 'w' && search(memory, start, end) < end && !strstr(rest, "kvm"))
			errx(1, "cannot read %s", line);
	}
	fclose(maps);
}

int main(int argc, char **argv)
{
	if (argc < 3 || strlen(text = argv[1]) > KIB)
		errx(2, "usage: search TEXT PID|PATH...");
	for (int i = 2; i < argc; i++) {
		cleanup_close int file = argv[i][0] == '/' ? open(argv[i], O_RDONLY) : -1;

		if (argv[i][0] != '/')
			search_process(argv[i]);
		else if (file < 0)
			err(1, "%s", argv[i]);
		else
			search_file(file);
	}
	printf("%lu\n", found);
	return 0;
}
