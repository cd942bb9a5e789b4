/* A filter between a guest and a server that the test plays, with real TLS if it wants. */
#pragma once

#include "supervisor/egress/filter.h"
#include "supervisor/egress/veil.h"
#include "tests/support/test.h"

#define BENCH_PLACEHOLDER "kiln_0123456789abcdef"
#define BENCH_SECRET "s3cr3t-value"
#define BENCH_OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
#define BENCH_GET(path) "GET " path " HTTP/1.1\r\nHost: a.test\r\n\r\n"

struct party {
	struct side wire;  /* in is what has reached it */
	struct side plain; /* the same, inside its TLS */
	struct veil *veil;
	bool stalled; /* it reads nothing */
};

struct bench {
	struct passage passage;
	struct egress_order order;
	struct filter *filter;
	struct party guest, server;
	size_t piece;	/* the most that arrives at once; 0 for a random few bytes */
	int result;	/* of filter_advance() */
	size_t denials; /* and the last one's reason: */
	struct error why;
	int consent;		       /* what each request gets */
	char secret[SECRET_NAME_SIZE]; /* the first that the last one named for that */
	struct buf rules, hosts[4], guest_got, server_got;
};

void bench_free(struct bench **b);
#define cleanup_bench __attribute__((cleanup(bench_free)))

/* Rules are apart by "|". The ceiling is "*". With an empty name, it is to a bare address. */
struct bench *bench_new(const char *rules, const char *name, uint16_t port);
void bench_allow(struct bench *b, const char *rules);
/* Adds one named TOKEN, with BENCH_PLACEHOLDER and BENCH_SECRET. */
struct credential *bench_credential(struct bench *b, enum credential_kind kind, const char *hosts,
				    const char *header);
/* From now on both speak TLS. The server has a certificate for that host. */
void bench_tls(struct bench *b, const char *certified);

/* Runs until nothing moves, and fails if a buffer is over its bound or grows after its end. */
void bench_run(struct bench *b);
/* These run it too. */
void bench_send(struct bench *b, struct party *from, struct span bytes);
void bench_say(struct bench *b, struct party *from, const char *text);
void bench_end(struct bench *b, struct party *from);

/* What has reached the party since the last call, until the next one. The span has a NUL after it. */
struct span bench_take(struct bench *b, struct party *to);
const char *bench_heard(struct bench *b, struct party *to);
bool bench_ended(struct party *to);

/* A ClientHello with a server name for each of names, padding, and records of at most that size. */
void bench_hello(struct buf *out, const char *const *names, size_t padding, size_t record_bytes);

/*
 * For any bytes from a guest, then any from a server: whole or in pieces, the server gets the same,
 * and that is only requests to a.test under /ok.
 */
void bench_check_any(struct span from_guest, struct span from_server, size_t piece);
