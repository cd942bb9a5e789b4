#include "supervisor/broker/network/network.h"

#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "supervisor/broker/network/admit.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/policy/children.h"
#include "supervisor/broker/policy/labels.h"
#include "supervisor/broker/tell.h"

void network_close_ceiling(struct broker *b)
{
	buf_done(&b->ceiling_bytes);
	b->ceiling_bytes = BUF_INIT(CEILING_BYTES_MAX);
	b->ceiling = (struct egress_ceiling){ .limits = { EGRESS_CONNECTIONS_MAX,
							  EGRESS_OPENS_PER_S_DEFAULT, 0, 0 } };
}

void network_take_ceiling(struct broker *b, int fd)
{
	network_close_ceiling(b);

	int r = sealed_read(fd, &b->ceiling_bytes);

	if (r == 0)
		r = wire_decode(egress_ceiling_fields, &b->ceiling, buf_span(&b->ceiling_bytes));
	if (r < 0) {
		log_line("read the egress settings: %s; no sandbox has a network", strerror(-r));
		network_close_ceiling(b);
	}
	links_refresh(b, NULL);
}

static uint64_t lower(uint64_t a, uint64_t b)
{
	return a && b ? MIN(a, b) : MAX(a, b);
}

struct egress_limits network_lower_limits(const struct egress_limits *wanted,
					  const struct egress_limits *most)
{
	return (struct egress_limits){
		.connections = lower(wanted->connections, most->connections),
		.opens_per_s = lower(wanted->opens_per_s, most->opens_per_s),
		.bytes_per_s = lower(wanted->bytes_per_s, most->bytes_per_s),
		.bytes_out = lower(wanted->bytes_out, most->bytes_out),
	};
}

struct egress_limits network_limits(const struct broker *b, const struct egress_limits *wanted)
{
	return network_lower_limits(wanted, &b->ceiling.limits);
}

void network_tell_core(struct broker *b, uint64_t serial, int sealed)
{
	static struct core_msg m = { .type = CORE_WISH };

	m.slot.serial = serial;
	tell_core(b, &m, &(struct channel_fds){ { sealed }, 1 });
}

static int encode_view(const struct broker *b, const struct sandbox *s, bool lists_default,
		       struct buf *out)
{
	static struct egress_view view;
	struct egress_wish *w = &view.wish;

	wish_open(s->wish, w);
	wish_close(w);
	w->proxy.ca.len = 0;
	w->limits = network_limits(b, &w->limits);
	for (struct credential *c = w->credentials; c < w->credentials + w->credential_count; c++) {
		c->placeholder[0] = '\0';
		if (!header_is_shown(c))
			c->value.len = 0;
	}
	view.has_default = b->ceiling.default_grant.len > 0;
	view.default_grant = b->ceiling.default_grant;
	if (lists_default && wire_encode(egress_view_fields, &view, out) == 0)
		return 0;
	view.default_grant.len = 0;
	return wire_encode(egress_view_fields, &view, out);
}

void network_show(struct broker *b, uint64_t id, enum sandbox_action action,
		  const struct sandbox *s)
{
	static struct broker_msg answer = { .type = BROKER_SANDBOX };
	cleanup_buf struct buf view = BUF_INIT(VIEW_BYTES_MAX);
	bool is_info = action == USE_INFO;
	struct refusal refusal;

	if (encode_view(b, s, !is_info, &view) < 0) {
		refuse_no_memory(&refusal);
		tell_refusal(b, id, &refusal);
		return;
	}
	answer.id = id;
	answer.sandbox = sandbox_shown(s);
	answer.view = buf_span(&view);
	if (!is_info)
		answer.sandbox.metadata.len = 0;
	tell_gateway(b, &answer, NULL);
}

void network_change(struct broker *b, const struct broker_msg *m, const struct operation *op,
		    struct sandbox *s)
{
	cleanup_wish struct wish *wish = NULL;
	cleanup_close int sealed = -1;
	struct refusal obstacle;
	bool kept = false;

	if (admit_change(b, m, s->wish, &wish, &obstacle) &&
	    admission_judge_wish(b, s->standing, wish, &obstacle) &&
	    labels_admit(b, m, s->standing, labels_of_grant(b, s->standing, wish), "a secret",
			 &kept, &obstacle) &&
	    (sealed = wish_seal(wish)) < 0)
		refuse(&obstacle, REFUSED_BUSY, "store the sandbox's network: %s",
		       strerror(-sealed));
	if (kept)
		return;

	struct operation change = *op;

	change.wish = wish;
	change.obstacle = sealed < 0 ? &obstacle : NULL;
	if (!permit(b, m->id, &change))
		return;
	s->ask_id = 0;
	network_tell_core(b, s->serial, sealed);
	wish_drop(&s->wish);
	s->wish = wish_hold(wish);
	standing_set_wish(s->standing, wish);

	bool binds_descendants = children_rewish(b, s->standing);

	if (links_rewish(b, s->serial, wish) && binds_descendants) {
		network_show(b, m->id, USE_NETWORK_SET, s);
		return;
	}
	refuse(&obstacle, REFUSED_SANDBOX_BUSY,
	       "the change is stored, but not yet in force: the sandbox's egress is behind");
	tell_refusal(b, m->id, &obstacle);
}
