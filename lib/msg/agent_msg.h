/*
 * The protocol between the host and the agent in a guest. A frame is a 32-bit length and a message.
 * The host may send a whole request without waiting. A run is:
 *
 *   host:   [CONTEXT]  { PUT DATA* END }  EXEC DATA* END       (the last DATA are standard input)
 *   agent:  { STDOUT | STDERR | DENIED }  [OOM]  EXIT  { FILE DATA* END | SKIPPED }  DONE
 *
 * Input that comes after the command has exited is dropped. At any point the agent may send FAILED
 * instead; it then drops all that follows. The host trusts nothing that the agent says.
 *
 * A long-lived sandbox gets KEEP on its first connection, and then a connection for each operation:
 *
 *   host:   [CONTEXT]  PROCESS | FILES | PORT | REPORT  ...
 *
 * Each of those four carries a message of its own family (agent_*_msg.h), which says what follows.
 *
 * A snapshot holds the agent that it was made with, so a type keeps its number and its fields, and
 * AGENT_VERSION rises when one is added.
 */
#pragma once

#include <limits.h>

#include "lib/storage/volume.h"
#include "lib/error.h"
#include "lib/node.h"
#include "lib/util.h"

#define AGENT_VERSION 8
/* The agent listens on this vsock port. Once it does, it knocks on the host's port of that number. */
#define AGENT_PORT 1024

#define AGENT_DATA_MAX (64 * KIB)
/* For each of argv, env and collect, with terminators. */
#define AGENT_STRINGS_MAX (512 * KIB)
#define AGENT_FRAME_MAX (2 * AGENT_STRINGS_MAX + 16 * KIB)
#define AGENT_FAMILY_MAX (AGENT_FRAME_MAX - 16)
#define AGENT_TRUST_MAX (2 * KIB)
#define AGENT_USER_SIZE 33
#define AGENT_SEED_BYTES 64
#define DENIED_HOST_SIZE 254

#define AGENT_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* A command that starts with these two words runs the rest, if it can, and exits with 0 in any root. */
#define AGENT_SELF "/proc/self/exe"
#define AGENT_TRY "try"

/* How many files one run may bring. */
#define RUN_FILES_MAX 16384

/* What one run may collect. The agent names what it leaves out, and the host holds it to these. */
#define COLLECT_FILES_MAX 4096 /* FILE and SKIPPED together, plus one SKIPPED that says so */
#define COLLECT_BYTES_MAX (64 * MIB)

/* A template's services, and how long each may take to get ready. */
#define SERVICES_MAX 16
#define SERVICE_TIMEOUT_DEFAULT_MS (5 * 60 * 1000)
#define SERVICE_TIMEOUT_MAX_MS (10 * 60 * 1000)

enum agent_msg_type {
	/* Host to agent. */
	AGENT_SETUP,   /* context: the template's defaults; answered by HELLO */
	AGENT_SEED,    /* seed: makes a clone unique; answered by DONE */
	AGENT_CLOCK,   /* realtime_ns; not answered */
	AGENT_CONTEXT, /* context: for the next run; empty fields keep the defaults, env adds */
	AGENT_PUT,     /* file: relative to the context's directory; parents are made */
	AGENT_EXEC,    /* exec */
	/* Both ways. */
	AGENT_DATA, /* data */
	AGENT_END,
	/* Agent to host. */
	AGENT_HELLO,   /* version */
	AGENT_STDOUT,  /* data */
	AGENT_STDERR,  /* data */
	AGENT_EXIT,    /* exit */
	AGENT_FILE,    /* file: a collected one */
	AGENT_SKIPPED, /* problem: a path or pattern that was not collected, and why */
	AGENT_DONE,
	AGENT_FAILED, /* problem, with its cause and no path */
	/* Host to agent. */
	AGENT_KEEP, /* context.env and cwd: it is long-lived, with these among its defaults; then DONE */
	/* Both ways, with data. */
	AGENT_PROCESS,
	AGENT_FILES,
	AGENT_PORT_MSG,
	AGENT_REPORT,
	/* Host to agent, before SETUP. */
	AGENT_TRUST, /* data: the egress CA's certificate, in PEM; not answered */
	/* Agent to host. */
	AGENT_DENIED, /* denied: the network has refused or failed this so many more times */
	/*
	 * Host to agent. FREEZE stops all commands and makes the disks consistent, and is answered by
	 * DONE. The agent then serves only this connection, until THAW or its end. CLOCK, TRUST, SEED and
	 * RESEED may come in between. After a boot with a used disk, THAW brings back what the last
	 * FREEZE found: the defaults, the mounts and the services.
	 */
	AGENT_FREEZE,
	AGENT_THAW,   /* answered by DONE */
	AGENT_RESEED, /* seed, of which only the entropy counts; answered by DONE */
	/* Host to agent: mount; before KEEP, a run or AGENT_VOLUME. Not answered, unless by FAILED. */
	AGENT_MOUNT,
	AGENT_VOLUME, /* both ways, with data: the family of lib/msg/agent_volume_msg.h */
	/* Host to agent: as FREEZE, for a guest that is about to end, so only its volumes count. */
	AGENT_FINISH,
	/* Host to agent: service; after SETUP, whose context it gets. DONE once it is ready. */
	AGENT_SERVICE,
	/* Host to agent: data, as in lib/policy/terms.h. It binds the rest of its connection. */
	AGENT_TERMS,
	/* Agent to host: the run has failed, and this guest has killed for lack of memory. */
	AGENT_OOM,
	AGENT_MSG_TYPES,
};

enum agent_cause {
	CAUSE_INVALID, /* the request's own fault, in a way that has no name below */
	CAUSE_NO_USER,
	CAUSE_NOT_FOUND,
	CAUSE_EXISTS,
	CAUSE_DENIED,
	CAUSE_NO_SPACE,
	CAUSE_LIMIT,
	CAUSE_PORT_CLOSED,
	CAUSE_BROKEN,  /* the guest's own */
	CAUSE_DAMAGED, /* a file system */
	AGENT_CAUSES,
};

/* A program of the template's, which runs beside the commands. */
struct agent_service {
	struct span run;	    /* strings, at least one */
	struct span ready;	    /* strings: unless empty, repeated until it exits with 0 */
	char user[AGENT_USER_SIZE]; /* if empty, the template's */
	bool per_clone;		    /* it starts after each clone's seed, and never in a bake */
	bool restart;		    /* once it has been ready, whenever it ends */
	uint32_t timeout_ms;	    /* 0 for the default */
};

struct agent_msg {
	uint32_t type; /* enum agent_msg_type */
	union {
		struct {
			char user[AGENT_USER_SIZE];
			char cwd[PATH_MAX];
			struct span env; /* strings, NAME=value */
		} context;
		struct {
			uint8_t entropy[AGENT_SEED_BYTES];
			uint8_t machine_id[16];
			char hostname[SANDBOX_ID_SIZE];
		} seed;
		uint64_t realtime_ns;
		struct {
			uint32_t bay;
			struct volume_mount volume;
		} mount;
		struct {
			char path[PATH_MAX];
			uint32_t mode; /* permission bits */
		} file;
		struct {
			struct span argv;    /* strings, at least one */
			struct span collect; /* strings: paths, directories or globs */
		} exec;
		struct agent_service service;
		struct span data;
		uint32_t version;
		struct {
			uint32_t code;
			uint32_t signal; /* 0 unless one ended it */
		} exit;
		struct {
			char path[PATH_MAX];
			char text[ERROR_SIZE];
			uint32_t cause; /* enum agent_cause */
		} problem;
		struct {
			char host[DENIED_HOST_SIZE]; /* empty for those that the agent leaves out */
			uint16_t port;		     /* 0 for a look-up */
			char reason[ERROR_SIZE];
			uint32_t count;
			bool failed; /* it was allowed, and did not work */
		} denied;
	};
};

wire_fn agent_msg_fields;

/* Appends a frame. Returns 0, or an error of wire_encode() with out unchanged. */
int agent_put(struct buf *out, const struct agent_msg *m);
/* Appends DATA, STDOUT or STDERR frames, as many as the bytes need. */
int agent_put_data(struct buf *out, enum agent_msg_type type, struct span bytes);
/* Appends a frame of a type that has no fields. */
int agent_put_mark(struct buf *out, enum agent_msg_type type);
/* Appends a frame that carries a message of one of the families. wire_decode() its data. */
int agent_put_family(struct buf *out, enum agent_msg_type type, wire_fn *fields,
		     const void *message);
/* Appends FAILED, with the cause that the negative errno stands for. -EUSERS is an unknown user. */
int agent_put_failure(struct buf *out, int code, const struct error *err);

/*
 * Reads the frame at the start of in. Returns its length, for the caller to drop once it is done
 * with the spans in m; 0 if more bytes are needed; or -EBADMSG or -EMSGSIZE.
 */
int agent_take(struct span in, struct agent_msg *m);
