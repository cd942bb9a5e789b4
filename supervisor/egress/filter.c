#include "supervisor/egress/filter.h"

#include "supervisor/egress/dialog.h"
#include "supervisor/egress/greeting.h"
#include "supervisor/egress/inject.h"
#include "supervisor/egress/veil.h"

#define PORT_HTTP 80
#define PORT_HTTPS 443
#define ONLY_HTTP "a rule or a secret has its requests checked, so only HTTP/1 and HTTPS pass"

enum mode {
	MODE_GREETING, /* the guest's bytes are held until they show what it speaks */
	MODE_PASSING,
	MODE_HTTP,
	MODE_HTTPS,
};

/* TLS with one party. */
struct layer {
	struct veil *veil;
	struct side plain;
};

struct filter {
	struct passage *passage;
	enum mode mode;
	bool server_spoke; /* first, and the guest has been given it */
	struct layer guest, server;
	struct error fault;
	struct dialog dialog;
};

struct filter *filter_new(struct passage *passage)
{
	struct filter *f = malloc(sizeof(*f));

	if (!f)
		return NULL;
	*f = (struct filter){ .passage = passage,
			      .guest.plain = SIDE_INIT,
			      .server.plain = SIDE_INIT };
	dialog_init(&f->dialog, passage, &passage->guest, &passage->server);
	return f;
}

void filter_free(struct filter *f)
{
	if (!f)
		return;
	dialog_done(&f->dialog);
	veil_free(f->guest.veil);
	veil_free(f->server.veil);
	buf_wipe(&f->server.plain.out);
	side_done(&f->guest.plain);
	side_done(&f->server.plain);
	free(f);
}

static bool needs_requests(const struct passage *p)
{
	return order_needs_requests(p->order, &p->target) || inject_is_for(p);
}

/* Each step below returns 1 if anything moved, 0, or a negative errno. */

static int become(struct filter *f, enum mode mode)
{
	f->mode = mode;
	f->dialog.turns.lost = f->server_spoke;
	return 1;
}

static int refuse(struct filter *f, const char *reason)
{
	struct error why;

	fail(&why, 0, "%s", reason);
	f->passage->denied(f->passage, &why);
	return -EACCES;
}

static int refuse_hello(struct filter *f, const char *reason)
{
	/* A fatal access_denied, which a client shows in place of a bare reset. */
	static const char alert[] = "\x15\x03\x03\x00\x02\x02\x31";
	struct side *guest = &f->passage->guest;

	if (!guest->out_ended)
		buf_put(&guest->out, alert, sizeof(alert) - 1);
	return refuse(f, reason);
}

static int end_tls(struct filter *f)
{
	struct passage *p = f->passage;
	struct ip_text address = ip_text(&p->target.address);
	const char *host = p->target.name[0] ? p->target.name : address.text;
	struct error why;

	if (f->server_spoke || p->guest.out_ended)
		return -ECONNRESET;
	if (veil_for_guest(p->order, host, &f->guest.veil, &why) < 0 ||
	    veil_for_server(p->order->ca, false, host, &f->server.veil, &why) < 0)
		return refuse_hello(f, why.text);
	f->dialog.guest = &f->guest.plain;
	f->dialog.server = &f->server.plain;
	f->dialog.secure = f->dialog.server_is_due = true;
	return become(f, MODE_HTTPS);
}

static int hear_hello(struct filter *f, bool inspects)
{
	const struct passage *p = f->passage;
	char name[HOST_NAME_SIZE];
	struct error why;

	if (!p->target.name[0])
		return end_tls(f);

	int r = greeting_server_name(buf_span(&p->guest.in), name, &why);

	if (r == -EAGAIN)
		return p->guest.in_ended ? refuse_hello(f, "its TLS ClientHello is cut short") : 0;
	if (r < 0)
		return refuse_hello(f, why.text);
	if (name[0] && strcmp(name, p->target.name) != 0)
		return refuse_hello(f, "its TLS server name is not the name that was connected to");
	if (!name[0] && p->target.port == PORT_HTTPS)
		return refuse_hello(f, "TLS on port 443 must give its server name (SNI)");
	return inspects ? end_tls(f) : become(f, MODE_PASSING);
}

static int hear_other(struct filter *f, bool inspects)
{
	const struct passage *p = f->passage;

	if (inspects)
		return refuse(f, ONLY_HTTP);
	if (p->target.port != PORT_HTTP && p->target.port != PORT_HTTPS)
		return become(f, MODE_PASSING);

	int r = greeting_is_ssh(buf_span(&p->guest.in));

	if (r == -EAGAIN && !p->guest.in_ended)
		return 0;
	return r > 0 ? become(f, MODE_PASSING) :
		       refuse(f, "on ports 80 and 443 only TLS, HTTP/1 and SSH pass");
}

static int hear_guest(struct filter *f, bool inspects)
{
	const struct side *guest = &f->passage->guest;

	switch (greeting_of(buf_span(&guest->in))) {
	case GREETING_TLS:
		return hear_hello(f, inspects);
	case GREETING_HTTP:
		return become(f, MODE_HTTP);
	case GREETING_UNSURE:
		if (!guest->in_ended)
			return 0;
		if (guest->in.len > 0)
			return hear_other(f, inspects);
		/* Where requests are judged, one that has made none is owed nothing. */
		f->dialog.turns.finished = true;
		return become(f, inspects ? MODE_HTTP : MODE_PASSING);
	default:
		return hear_other(f, inspects);
	}
}

static int hear_server(struct filter *f, bool inspects)
{
	struct passage *p = f->passage;
	const struct buf *in = &p->server.in;

	if (in->len > 0 && !f->server_spoke) {
		/* One that is tired of waiting may say so in HTTP. Any other would wait for ever. */
		if (inspects && memcmp(in->data, "HTTP/", MIN(in->len, strlen("HTTP/"))) != 0)
			return refuse(f, ONLY_HTTP ", and the server speaks something else");
		f->server_spoke = true;
	}
	return side_pass(&p->server, &p->guest);
}

static int greet(struct filter *f)
{
	bool inspects = needs_requests(f->passage);

	if (!inspects && !f->passage->target.name[0])
		return become(f, MODE_PASSING);
	return hear_guest(f, inspects) ?: hear_server(f, inspects);
}

/* If the other party's TLS ended with no close_notify, so does this one's. */
static int advance_layer(struct layer *l, struct side *wire, const struct layer *other,
			 struct error *err)
{
	if (!l->plain.out_ended || !other->veil || !veil_was_cut(other->veil))
		return veil_advance(l->veil, wire, &l->plain, err);
	l->plain.out_ended = false;

	int r = veil_advance(l->veil, wire, &l->plain, err);

	l->plain.out_ended = true;
	wire->out_ended |= l->plain.out.len == 0;
	return r;
}

static int advance_guest_tls(struct filter *f)
{
	struct passage *p = f->passage;
	bool was_up = veil_is_up(f->guest.veil);
	struct error why;
	int r = advance_layer(&f->guest, &p->guest, &f->server, &why);

	/* One that simply leaves has not been refused. */
	if (r < 0 && !was_up && r != -ECONNRESET) {
		fail(&why, 0, "kiln ends TLS for this host, and the program's handshake failed: %s",
		     why.text);
		p->denied(p, &why);
	}
	return r;
}

static int advance_server_tls(struct filter *f)
{
	struct side *wire = &f->passage->server;

	if (!f->server.veil) {
		buf_drop(&wire->in, wire->in.len);
		/* It has failed, and ends when the guest has no more to ask. */
		wire->out_ended = f->server.plain.in_ended = f->server.plain.out_ended;
		return 0;
	}

	int r = advance_layer(&f->server, wire, &f->guest, &f->fault);

	if (!f->dialog.server_is_due)
		return r;
	if (veil_is_up(f->server.veil)) {
		f->dialog.server_is_due = false;
		return r < 0 ? r : 1;
	}
	if (r >= 0)
		return r;
	if (r == -EACCES)
		f->passage->denied(f->passage, &f->fault);
	/* It gets no alert: the reset that may answer one would overtake the guest's 502. */
	buf_drop(&wire->out, wire->out.len);
	veil_free(f->server.veil);
	f->server.veil = NULL;
	f->server.plain.in_ended = false;
	f->dialog.fault = &f->fault;
	return 1;
}

static int advance_https(struct filter *f)
{
	int guest = advance_guest_tls(f);

	if (guest < 0)
		return guest;

	int server = advance_server_tls(f), dialog = dialog_advance(&f->dialog);

	if (server >= 0 && dialog >= 0)
		return guest || server || dialog;
	/* The guest gets what came before the failure, and nothing that looks like an end. */
	f->guest.plain.out_ended = false;
	advance_guest_tls(f);
	return MIN(server, dialog);
}

static int step(struct filter *f)
{
	struct passage *p = f->passage;

	switch (f->mode) {
	case MODE_GREETING:
		return greet(f);
	case MODE_PASSING:
		return side_pass(&p->guest, &p->server) ?: side_pass(&p->server, &p->guest);
	case MODE_HTTP:
		return dialog_advance(&f->dialog);
	default:
		return advance_https(f);
	}
}

int filter_advance(struct filter *f)
{
	int r;

	do
		r = step(f);
	while (r > 0);
	return r;
}

bool filter_still_allowed(const struct filter *f, struct error *why)
{
	if (f->mode == MODE_HTTP || f->mode == MODE_HTTPS)
		return dialog_still_allowed(&f->dialog, why);
	if ((f->mode == MODE_GREETING && !f->server_spoke) || !needs_requests(f->passage))
		return true;
	return fail(
		why, false,
		"a rule or a secret now has its requests checked, which takes a new connection");
}

void filter_trim(struct filter *f)
{
	struct buf *buffers[] = { &f->guest.plain.in, &f->guest.plain.out, &f->server.plain.in,
				  &f->server.plain.out };

	for (size_t i = 0; i < ARRAY_LEN(buffers); i++)
		if (buffers[i]->len == 0)
			buf_wipe(buffers[i]);
}

static size_t layer_memory_bytes(const struct layer *l)
{
	return (l->veil ? veil_memory_bytes(l->veil) : 0) + l->plain.in.capacity +
	       l->plain.out.capacity;
}

size_t filter_memory_bytes(const struct filter *f)
{
	return sizeof(*f) + layer_memory_bytes(&f->guest) + layer_memory_bytes(&f->server) +
	       dialog_memory_bytes(&f->dialog);
}
