/*
 * A sandbox's network, on its way from those who choose it to egress:
 *
 *   ceiling   the operator's, from the configuration, by kiln-settings and core to the broker
 *   wish      the client's, by the gateway to the broker, and held by core for the next broker
 *   order     the broker's, made of those two and the stored secrets, to egress: see order.h
 *
 * Lists of rules are as in lib/egress/rule.h.
 */
#pragma once

#include "lib/egress/judge.h"
#include "lib/node.h"

#define EGRESS_CONNECTIONS_MAX 256
#define EGRESS_OPENS_PER_S_DEFAULT 200
#define EGRESS_CA_MAX (64 * KIB)
#define EGRESS_URL_SIZE 320
#define AWS_REGION_SIZE 32
#define AWS_ROLE_SIZE 640

#define CREDENTIALS_MAX 64
#define SECRET_NAME_SIZE 129
#define SECRET_VALUE_MAX (16 * KIB)
#define HEADER_NAME_SIZE 65
#define PLACEHOLDER_SIZE 65

/* In a client's list of rules, this stands for with_default. */
#define PRESET_DEFAULT "preset:default"

/* Encoded. A wish fits in a message, beside a sandbox's metadata. */
#define WISH_BYTES_MAX (44 * KIB)
#define WISH_TOO_LARGE "a sandbox's rules, headers and secrets are over %llu KiB together"
#define CEILING_BYTES_MAX (3 * RULES_BYTES_MAX + EGRESS_CA_MAX + 4 * KIB)
#define ORDER_BYTES_MAX (4 * MIB)

/* In a wish, 0 is the ceiling's. Elsewhere the first two are never 0, and the others 0 for none. */
struct egress_limits {
	uint32_t connections; /* at once */
	uint32_t opens_per_s; /* connections and look-ups; a second's worth may come at once */
	uint64_t bytes_per_s; /* each way */
	uint64_t bytes_out;   /* in the sandbox's life, looked-up names included */
};

struct egress_ceiling {
	struct span allow;
	struct span default_grant;
	struct egress_limits limits;
	struct span ca; /* PEM: who else may vouch for a server, besides the public CAs */
	struct {
		char sts[EGRESS_URL_SIZE]; /* each may be empty */
		char region[AWS_REGION_SIZE];
		char metadata[EGRESS_URL_SIZE];
	} aws;
	struct span build; /* both the ceiling and the grant of builders' sandboxes */
};

enum credential_kind {
	CREDENTIAL_SWAP, /* in the header, value takes the place of the placeholder */
	CREDENTIAL_SET,	 /* the header is set to value; but see the placeholder */
	CREDENTIAL_AWS,	 /* a request signed by the placeholder is signed anew, as role */
	CREDENTIAL_KINDS
};

struct credential {
	uint32_t kind; /* enum credential_kind */
	char name[SECRET_NAME_SIZE];
	/*
	 * The broker's choice. If a CREDENTIAL_SET has a digest here, it is of what the guest must send
	 * in the header, and any other request goes without that header.
	 */
	char placeholder[PLACEHOLDER_SIZE];
	struct span hosts; /* rules: the requests that may carry it */
	char header[HEADER_NAME_SIZE];
	struct span value; /* egress never gets that of a role */
	char role[AWS_ROLE_SIZE];
	uint64_t expires_ms; /* Unix time, or 0 */
	/* In a wish. */
	bool stored; /* all but the placeholder is that of the secret of this name */
	char variable[SECRET_NAME_SIZE]; /* the guest's, for the placeholder */
	/* In an order: why it cannot be used now. A request that needs it is refused. */
	char problem[ERROR_SIZE / 2];
};

/* A SOCKS5 server that all connections go through. */
struct egress_proxy {
	char host[HOST_NAME_SIZE]; /* a name or an address; empty for no proxy */
	uint16_t port;
	char user[256], password[256];
	bool tls;
	char server_name[HOST_NAME_SIZE]; /* unless it is host */
	struct span ca;			  /* PEM, in place of all others */
};

struct egress_wish {
	bool with_default; /* its grant includes the ceiling's default one */
	struct span allow;
	struct span deny;
	struct egress_limits limits;
	struct egress_proxy proxy;
	/* E2B's, and only shown: kiln answers for every DNS server. */
	bool names_dns_servers;
	struct span dns_servers;
	uint32_t credential_count;
	struct credential credentials[CREDENTIALS_MAX];
};

/* What a client is shown. */
struct egress_view {
	struct egress_wish wish;   /* with the limits in force, and nothing that is secret */
	bool has_default;	   /* the ceiling's default grant is not empty */
	struct span default_grant; /* empty if there was no room for it */
};

wire_fn egress_ceiling_fields, egress_wish_fields, egress_view_fields;
/* Their parts, which an order has too. */
void egress_limits_fields(struct wire *w, struct egress_limits *limits);
void egress_proxy_fields(struct wire *w, struct egress_proxy *proxy);
void credential_list_fields(struct wire *w, uint32_t *count, struct credential *all);

/* HOST:PORT, which is also a rule. */
struct rule_text egress_proxy_address(const struct egress_proxy *proxy);
/* As ceiling_admits(), for the proxy's own host and port. True if there is no proxy. */
bool ceiling_admits_proxy(struct span ceiling, const struct egress_proxy *proxy, struct error *why);
