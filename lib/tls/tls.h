/*
 * TLS over a socket that may or may not block, or in memory. Between kiln's own programs it is 1.3,
 * as a rule with a certificate on both sides.
 * There are no session tickets, as they would not carry the peer's certificate. For one thread only.
 *
 * Output is queued, so that many records leave in one write. With a socket that does not block,
 * wait until it is writable whenever tls_unsent() is not 0, then call tls_flush(); and after
 * -EAGAIN from tls_handshake() or tls_read(), wait until it is readable.
 */
#pragma once

#include <sys/types.h>

#include "lib/tls/trust.h"

/* The most plain text in one record. */
#define TLS_RECORD_BYTES (16 * 1024)
/* For each PEM file. */
#define TLS_PEM_MAX (1024 * 1024)

enum tls_role {
	TLS_SERVER,
	TLS_CLIENT,
	/*
	 * Takes any server that proves to hold its certificate's key, and needs no CA. The caller must
	 * judge tls_peer_fingerprint() before it sends or believes anything.
	 */
	TLS_CLIENT_UNCHECKED,
	/* Asks for no certificate, and needs no CA. Its sessions have no peer to ask about. */
	TLS_SERVER_OPEN,
	/*
	 * These two deal with the rest of the world: TLS 1.2 or 1.3, for HTTP/1.1, and only the server
	 * has a certificate. Their sessions have no peer to ask about.
	 */
	TLS_WEB_CLIENT,
	TLS_WEB_SERVER,
};

/* PEM text. It need not be terminated, and is not kept. */
struct tls_files {
	struct span ca; /* who may sign the peer's certificate; a server with none lets nobody in */
	struct span cert; /* ours, then any intermediates */
	struct span key;
};

/* The public CAs' certificates, in DER, one after another. */
#define TLS_ROOTS_PATH "/usr/share/kiln/roots.der"
/* Maps that file for good, and reads none of it. fd stays the caller's. */
int tls_roots_map(int fd, struct span *roots, struct error *err);

struct tls_config;
struct tls;

/* The message says which of the three is at fault, and how. */
int tls_config_new(enum tls_role role, const struct tls_files *files, struct tls_config **out,
		   struct error *err);
/* Its sessions go on. The key is wiped as soon as none of them is in its handshake. */
void tls_config_free(struct tls_config *config);
/*
 * Refuses a peer if its certificate, or that of a CA between it and a root, is among the
 * revocations. They are borrowed until the last session ends, and may change meanwhile.
 */
void tls_config_heed(struct tls_config *config, const struct trust *revocations);
/* A TLS_WEB_CLIENT then trusts these, from tls_roots_map(), beside its own CAs if it has any. */
void tls_config_add_roots(struct tls_config *config, struct span roots);
/* For the TLS_WEB roles. By default they do so on a CPU that is emulated, or slow at AES. */
void tls_config_prefer_chacha(struct tls_config *config, bool prefer);

/*
 * The socket stays the caller's. A client gives the DNS name or IP address (without brackets) that
 * the server's certificate must bear; a server, NULL.
 */
int tls_new(struct tls_config *config, int fd, const char *host, struct tls **out,
	    struct error *err);
/*
 * A session with no TLS in it, for a stream that never leaves the node: bytes are queued and read as
 * they are, and its end is a half-close. It has no handshake, and no peer to ask about.
 */
int tls_new_plain(int fd, struct tls **out, struct error *err);
void tls_free(struct tls *t);
/*
 * For a session whose fd is -1, before each turn of calls: they take its peer's bytes from in, and
 * append its own to out. Nothing is then queued or pending in the session itself.
 */
void tls_lend_buffers(struct tls *t, struct buf *in, bool in_ended, struct buf *out);

/*
 * Advances the handshake and sends what it can. Returns 0 when it is done, -EAGAIN, -EACCES if
 * either side refused the other, -EPROTO, or the socket's error (-ECONNRESET if it just ended).
 * A client learns that its own certificate was refused only from its first tls_read().
 */
int tls_handshake(struct tls *t, struct error *err);

/* What the peer's certificate says. -EINVAL if an attribute is repeated, too long or not UTF-8. */
int tls_peer(const struct tls *t, struct peer *peer, struct error *err);
/* These two are for a handshake that is done. The first names the key, as lib/node.h says. */
void tls_peer_fingerprint(const struct tls *t, char fingerprint[FINGERPRINT_SIZE]);
/* Appends the peer's own certificate as PEM, with a NUL that len does not count. 0 or -errno. */
int tls_peer_certificate(const struct tls *t, struct buf *pem);

/*
 * Whether a peer that finished its handshake is still welcome under this config, whatever its own
 * certificate's dates. Returns 0, -EKEYREVOKED, or -EACCES if it chains to none of the CAs.
 */
int tls_recheck(struct tls *t, struct tls_config *config);

/* Returns a count, 0 at the end (announced or not), or an error as tls_handshake() does. */
ssize_t tls_read(struct tls *t, void *data, size_t len, struct error *err);
/* Whether the peer announced the end, as tls_end() does. If not, its bytes may have been cut short. */
bool tls_end_announced(const struct tls *t);
/* Whether input has left the socket but is yet to be read. Polling does not show it. */
bool tls_pending(const struct tls *t);

/* Encrypts and queues all of the bytes, and sends nothing. The caller bounds tls_unsent(). */
int tls_write(struct tls *t, struct span bytes, struct error *err);
/* Queues the notice that nothing more will be written. Reading can go on. */
void tls_end(struct tls *t);
/* Sends as much of the queue as the socket takes. Returns 0, also if some is left, or -errno. */
int tls_flush(struct tls *t, struct error *err);
size_t tls_unsent(const struct tls *t);
/* The memory that those bytes keep in use. The last of a long queue keeps all of it. */
size_t tls_unsent_memory(const struct tls *t);

/* Frees the queues that are empty, for a connection that may be idle for long. */
void tls_trim(struct tls *t);
