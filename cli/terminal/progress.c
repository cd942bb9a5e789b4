#include "cli/terminal/progress.h"

#include "cli/terminal/colour.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/util.h"

#define REDRAW_MS 100
#define TICK_MS 1000
#define CLEAR_LINE "\r\033[K"
/* So the terminal cuts a long line, whatever the widths of its characters. */
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"
/* Even if every byte is escaped, the line leaves in one write, which no signal can part. */
#define NAME_SHOWN_BYTES 200

void progress_init(struct progress *progress, bool wanted)
{
	*progress = (struct progress){
		.wanted = wanted && is_screen(stderr),
		.began_ms = monotonic_ms(),
	};
}

static void put_totals(const struct progress *progress)
{
	double bytes = (double)(progress->bytes + progress->moved);
	double seconds = (double)MAX(monotonic_ms() - progress->began_ms, 1) / 1000;

	fprintf(stderr, "%llu file%s, %s, %s/s", progress->files, progress->files == 1 ? "" : "s",
		text_amount(bytes).text, text_amount(bytes / seconds).text);
}

static void draw(struct progress *progress)
{
	if (!progress->wanted ||
	    (progress->drawn && monotonic_ms() < progress->drawn_ms + REDRAW_MS))
		return;
	progress->drawn = true;
	progress->drawn_ms = monotonic_ms();
	fputs(CLEAR_LINE WRAP_OFF, stderr);
	put_totals(progress);
	if (progress->size > 0)
		fprintf(stderr, "; %.0f%% of",
			100 * MIN((double)progress->moved / (double)progress->size, 1));
	fputs(progress->size > 0 ? " " : "; ", stderr);
	text_put_harmless(stderr,
			  span_of(progress->name, strnlen(progress->name, NAME_SHOWN_BYTES)));
	fputs(WRAP_ON, stderr);
	fflush(stderr);
}

void progress_begin_file(struct progress *progress, const char *name, unsigned long long size)
{
	progress->name = name;
	progress->size = size;
	draw(progress);
}

void progress_add(struct progress *progress, unsigned long long bytes)
{
	progress->moved += bytes;
	draw(progress);
}

void progress_end_file(struct progress *progress, bool copied)
{
	progress->files += copied;
	progress->bytes += copied ? progress->moved : 0;
	progress->moved = 0;
}

void progress_clear(struct progress *progress)
{
	if (progress->drawn) {
		fputs(CLEAR_LINE, stderr);
		fflush(stderr);
	}
	progress->drawn = false;
}

void progress_await(struct pollfd *ready, uint64_t began_ms, uint64_t end_ms)
{
	struct progress line = { .wanted = is_screen(stderr) };

	while (line.wanted && monotonic_ms() + TICK_MS < end_ms && poll(ready, 1, TICK_MS) == 0) {
		fprintf(stderr, CLEAR_LINE "kiln: the node is at work, %s",
			text_duration((long long)(monotonic_ms() - began_ms) / 1000).text);
		fflush(stderr);
		line.drawn = true;
	}
	progress_clear(&line);
}

void progress_finish(struct progress *progress)
{
	progress_clear(progress);
	if (!progress->wanted)
		return;
	fputs("copied ", stderr);
	put_totals(progress);
	fputc('\n', stderr);
}

json_t *progress_json(const struct progress *progress)
{
	return json_pack("{s:I,s:I,s:I,s:I}", "files", progress->files, "directories",
			 progress->directories, "links", progress->links, "bytes", progress->bytes);
}
