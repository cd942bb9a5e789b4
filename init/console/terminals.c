#include "init/console/terminals.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "init/console/draw.h"
#include "init/console/outlet.h"
#include "init/console/pace.h"
#include "lib/clock.h"
#include "lib/msg/console_fds.h"
#include "lib/storage/log_files.h"

/* Drawing on a firmware's frame buffer is slow. */
#define FRAME_GAP_MS 250

static struct node_status status;
static bool stopping;

static struct {
	bool present;
	struct outlet outlet;
	struct winsize size;
	struct recent recent;
	struct buf shown;
	bool stale;
	uint64_t next_ms;
} screen;

static struct {
	size_t count;
	struct outlet outlets[CONSOLE_SERIALS_MAX];
	struct buf gist; /* the panel without its passing figures */
	struct pace pace;
} serial;

int terminals_start(struct error *err)
{
	int r = 0;

	screen.present = ioctl(CONSOLE_FD_SCREEN, TIOCGWINSZ, &screen.size) == 0;
	if (screen.present)
		r = outlet_start(&screen.outlet, CONSOLE_FD_SCREEN);
	for (int fd = CONSOLE_FD_FIRST_SERIAL; r == 0 && fd < CONSOLE_FD_END; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			r = outlet_start(&serial.outlets[serial.count++], fd);
	return r < 0 ? fail(err, r, "start a thread: %s", strerror(-r)) : 0;
}

static const struct panel *describe(bool steady)
{
	static struct panel panel;
	const struct panel_view view = { &status, clock_ns(CLOCK_REALTIME) / NS_PER_S, stopping,
					 steady };

	panel_describe(&panel, &view);
	return &panel;
}

/* Takes the text over if it differs from what is kept. */
static bool replaces(struct buf *text, struct buf *kept)
{
	if (span_equal(buf_span(text), buf_span(kept)))
		return false;
	buf_done(kept);
	*kept = *text;
	*text = BUF_INIT(0);
	return true;
}

static void put_serial(struct span text)
{
	for (size_t i = 0; i < serial.count; i++)
		outlet_put(&serial.outlets[i], text);
}

void terminals_log(uint64_t time_s, const char *line)
{
	char text[LOG_LINE_SIZE + 1];

	snprintf(text, sizeof(text), "%s\n", line);
	put_serial(span_text(text));
	recent_add(&screen.recent, time_s, line);
	screen.stale = true;
}

void terminals_kernel_spoke(uint64_t time_s, const char *line)
{
	if (line)
		recent_add(&screen.recent, time_s, line);
	buf_done(&screen.shown);
	screen.stale = true;
}

void terminals_set_status(const struct node_status *node)
{
	cleanup_buf struct buf gist = BUF_INIT(DRAW_BYTES_MAX);

	status = *node;
	screen.stale = true;
	draw_plain(&gist, describe(true));
	if (replaces(&gist, &serial.gist))
		pace_changed(&serial.pace, monotonic_ms());
}

void terminals_set_stopping(void)
{
	stopping = screen.stale = true;
	screen.next_ms = 0;
}

static uint64_t tend_screen(uint64_t now_ms)
{
	cleanup_buf struct buf frame = BUF_INIT(DRAW_BYTES_MAX);

	if (!screen.present || !screen.stale)
		return NEVER;
	if (now_ms < screen.next_ms)
		return screen.next_ms;
	/* A slow screen skips pictures, and needs no queue of them. */
	if (!outlet_idle(&screen.outlet))
		return now_ms + FRAME_GAP_MS;
	draw_screen(&frame, describe(false), &screen.recent, screen.size.ws_col,
		    screen.size.ws_row);
	if (replaces(&frame, &screen.shown))
		outlet_put(&screen.outlet, buf_span(&screen.shown));
	screen.stale = false;
	screen.next_ms = now_ms + FRAME_GAP_MS;
	return NEVER;
}

static uint64_t tend_serial(uint64_t now_ms)
{
	cleanup_buf struct buf text = BUF_INIT(DRAW_BYTES_MAX);

	if (stopping || serial.gist.len == 0)
		return NEVER;
	if (now_ms >= pace_due_ms(&serial.pace)) {
		draw_plain(&text, describe(false));
		put_serial(buf_span(&text));
		pace_shown(&serial.pace, now_ms);
	}
	return pace_due_ms(&serial.pace);
}

uint64_t terminals_tend(uint64_t now_ms)
{
	uint64_t screen_ms = tend_screen(now_ms), serial_ms = tend_serial(now_ms);

	return MIN(screen_ms, serial_ms);
}

bool terminals_idle(void)
{
	for (size_t i = 0; i < serial.count; i++)
		if (!outlet_idle(&serial.outlets[i]))
			return false;
	return !screen.present || (!screen.stale && outlet_idle(&screen.outlet));
}
