#include "supervisor/gateway/tally.h"

#include "supervisor/gateway/call/broker_link.h"

static struct tally untold;
static uv_timer_t timer; /* active while there is anything untold */

static void on_timer(uv_timer_t *handle)
{
	(void)handle;
	tally_flush();
}

void tally_init(uv_loop_t *loop)
{
	uv_timer_init(loop, &timer);
}

void tally_done(void)
{
	uv_close((uv_handle_t *)&timer, NULL);
}

void tally_add(unsigned int kind)
{
	untold.counts[kind]++;
	if (timer.loop && !uv_is_active((uv_handle_t *)&timer))
		uv_timer_start(&timer, on_timer, TALLY_GAP_MS, TALLY_GAP_MS);
}

void tally_flush(void)
{
	cleanup_buf struct buf body = BUF_INIT(BODY_BYTES_MAX);

	if (!uv_is_active((uv_handle_t *)&timer) || wire_encode(tally_fields, &untold, &body) < 0 ||
	    broker_link_tell_tally(buf_span(&body)) < 0)
		return;
	untold = (struct tally){ 0 };
	uv_timer_stop(&timer);
}
