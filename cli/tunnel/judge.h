/*
 * What a request may do with the tunnel's certificate. The tunnel judges the API key and the route.
 * Minted keys, tokens and signatures are the node's to judge, which is told who asks. No I/O happens here.
 */
#pragma once

#include "cli/tunnel/api_key.h"
#include "cli/tunnel/message.h"
#include "cli/web/assets.h"
#include "lib/msg/key_msg.h"
#include "lib/sandbox.h"

#define DOMAIN_SIZE 256

struct rules {
	struct api_key key;
	char domain[DOMAIN_SIZE];  /* <port>-<id>.<domain> names a sandbox's port */
	const char *task;	   /* for requests that name none; empty or NULL for none */
	const struct fleet *fleet; /* NULL for one node */
	bool previews;		   /* and needs no token, unless the sandbox is private */
	bool secure;		   /* clients come by TLS, and so have checked the name */
	bool console; /* outside sandboxes' hosts it serves that page, and just what it needs */
	bool local;   /* and only from this machine */
};

enum destination {
	TO_CONTROL,
	TO_ENVD,
	TO_PORT,
	TO_HEALTH, /* the tunnel's own check */
	TO_PAGE,   /* a file of the console's */
};

/* How a client expects an error to be written. */
enum wording {
	WORDING_E2B,
	WORDING_V1,
	WORDING_UNARY,
	WORDING_STREAM,
};

struct verdict {
	enum destination to;
	enum caller caller;
	char minted
		[KEY_TEXT_SIZE]; /* a key that is the node's to judge, so the caller is anonymous here */
	enum wording wording;
	char sandbox[2 * SANDBOX_ID_SIZE]; /* empty for the control plane and a signed URL */
	uint16_t port;
	const struct asset *page;
	bool needs_token; /* or a signature, so a reply that succeeds shows that it had one */
	bool upgrade;	  /* it asks for another protocol */
	bool harmless;	  /* it only reads, so it may be sent twice */
};

struct refusal {
	int status;
	const char *code;
	struct error why;
};

/* Returns -EINVAL. */
#define refuse(refusal, new_status, new_code, ...)                       \
	((refusal)->status = (new_status), (refusal)->code = (new_code), \
	 fail(&(refusal)->why, -EINVAL, __VA_ARGS__))

/* For a request that has its head. Returns 0 or -EINVAL; the verdict's wording is set either way. */
int judge(const struct message *request, const struct rules *rules, struct verdict *verdict,
	  struct refusal *refusal);
/* For the node's reply to that request, which has its head. */
bool judge_token_worked(const struct verdict *verdict, const struct message *reply);
/* Why a node is out of reach names it and files of this machine, which a stranger from elsewhere is not told. */
bool judge_may_hear_causes(const struct rules *rules, const struct verdict *verdict);
