#include "tests/lib/messages.h"

#include "lib/aws/role_msg.h"
#include "lib/egress/link_msg.h"
#include "lib/egress/relay_msg.h"
#include "lib/msg/admin.h"
#include "lib/msg/agent_files_msg.h"
#include "lib/msg/agent_msg.h"
#include "lib/msg/agent_process_msg.h"
#include "lib/msg/agent_report_msg.h"
#include "lib/msg/broker_msg.h"
#include "lib/msg/build_msg.h"
#include "lib/msg/channel.h"
#include "lib/msg/core_msg.h"
#include "lib/msg/disks_msg.h"
#include "lib/msg/review_msg.h"
#include "lib/msg/store.h"
#include "lib/msg/vmm_msg.h"
#include "lib/storage/disk_key.h"
#include "lib/tls/trust.h"
#include "tests/support/improvise.h"
#include "tests/support/test.h"

#define TEXT(literal) { (const uint8_t *)(literal), sizeof(literal) }
#define DIGEST "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define SPEC { 2, 64 * MIB, GIB, TEXT("setup"), TEXT("prepare"), TEXT("rehearse") }
#define PEER { "name", "tenant", "role", "0a", 1ULL << 40, DIGEST, DIGEST, "n1x", "task" }
#define IDENTITY { "why", "mind", "SHA256:" DIGEST, true, true, 1, 2, SOURCE_APPLIED, true, true }
#define RESOLVERS                                      \
	{                                              \
		{                                      \
			AF_INET, 32, { 192, 0, 2, 53 } \
		}                                      \
	}
#define NETWORK { "why", 1, { { "eth0", "10.0.0.1/8" } }, 1, RESOLVERS }
#define MACHINE                                         \
	{                                               \
		"cpu", "6.12", 2, GIB, "off", "dog", 1, \
		{ { "mds", "Not affected" } }           \
	}
#define TEMPLATES { { "base", 2, "why", 6, 7, 8, 9, { 1, 2, 3, 4 }, 5 } }
#define RELEASE { "1.2", "0a", 1, 2 }
#define ATTEMPT { 3, UPDATE_REVERTED, "1.3", "why" }
#define SYSTEM { "b", UPDATE_ON_TRIAL, 4, RELEASE, RELEASE, true, ATTEMPT }
#define SLOTS                                                                        \
	{                                                                            \
		{ "/dev/vda2", { "/dev/vda3", "/dev/vda4" } }, { RELEASE, RELEASE }, \
		{                                                                    \
			"a", "b", 5, 6, true, ATTEMPT                                \
		}                                                                    \
	}
#define NODE                                                    \
	{ "n1",	   true,                                        \
	  1,	   2,                                           \
	  3,	   4,                                           \
	  5,	   "base",                                      \
	  1,	   TEMPLATES,                                   \
	  "why",   IDENTITY,                                    \
	  NETWORK, { "mind", 2, 3, 4, true, true, true, true }, \
	  MACHINE, { 5, 6, 7, 8 },                              \
	  9,	   { 1, 2, 3, 4 },                              \
	  10,	   SYSTEM,                                      \
	  true,	   true,                                        \
	  11 }

#define MOUNT { "name", "/path", VOLUME_WRITABLE, "id", 3 }
#define MOUNTS                \
	{                     \
		1,            \
		{             \
			MOUNT \
		}             \
	}
#define SIZE { 2, GIB, 20 * GIB, WARM_UNSTATED }
#define LIFECYCLE { TIMEOUT_PAUSE_DISK, true, 8 }

#define AGENT(...)                              \
	FAMILY_AGENT, &(const struct agent_msg) \
	{                                       \
		__VA_ARGS__                     \
	}
#define BROKER(...)                               \
	FAMILY_BROKER, &(const struct broker_msg) \
	{                                         \
		__VA_ARGS__                       \
	}
#define CORE(...)                             \
	FAMILY_CORE, &(const struct core_msg) \
	{                                     \
		__VA_ARGS__                   \
	}
#define VMM(...)                            \
	FAMILY_VMM, &(const struct vmm_msg) \
	{                                   \
		__VA_ARGS__                 \
	}

#define PROXY { "proxy.test", 1080, "user", "word", true, "name", TEXT("ca") }
#define CREDENTIAL                                                                 \
	{ CREDENTIAL_AWS, "name", "place", TEXT("a.test"), "X-Key", TEXT("value"), \
	  "role",	  1,	  true,	   "KEY",	   "why" }

static const struct plan sound_plan = {
	.name = "n1",
	.pool_bytes = GIB,
	.storage = TEXT("rules"),
	.queue_timeout_ms = 7,
	.extra_warm = 8,
	.gateways = 2,
	.default_template = 1,
	.template_count = 2,
	.templates = { { "bad", .problem = "damaged" },
		       { "base", "src", DIGEST, "", 3, true, SPEC } },
	.selftest = { SELFTEST_TEMPLATE, .problem = "no room" },
};

/* Every type of the agent's, the broker's, core's and the vmm's, and some of the other families. */
static const struct sample {
	enum family family;
	const void *message;
} samples[] = {
	{ AGENT(AGENT_SETUP, .context = { "u", "/d", TEXT("A=1") }) },
	{ AGENT(AGENT_CONTEXT, .context = { "u", "d", TEXT("B=") }) },
	{ AGENT(AGENT_SEED, .seed = { { 1, [63] = 2 }, { 3, [15] = 4 }, "host" }) },
	{ AGENT(AGENT_CLOCK, .realtime_ns = UINT64_MAX) },
	{ AGENT(AGENT_PUT, .file = { "a/b", 07777 }) },
	{ AGENT(AGENT_FILE, .file = { "a/b", 0644 }) },
	{ AGENT(AGENT_EXEC, .exec = { TEXT("a\0b"), TEXT("*") }) },
	{ AGENT(AGENT_DATA, .data = TEXT("in")) },
	{ AGENT(AGENT_STDOUT, .data = TEXT("out")) },
	{ AGENT(AGENT_STDERR, .data = TEXT("err")) },
	{ AGENT(.type = AGENT_END) },
	{ AGENT(.type = AGENT_DONE) },
	{ AGENT(.type = AGENT_OOM) },
	{ AGENT(AGENT_HELLO, .version = 9) },
	{ AGENT(AGENT_EXIT, .exit = { 255, 64 }) },
	{ AGENT(AGENT_SKIPPED, .problem = { "p", "why", 0 }) },
	{ AGENT(AGENT_FAILED, .problem = { "", "why", CAUSE_BROKEN }) },
	{ AGENT(AGENT_KEEP, .context = { .cwd = "/a", .env = TEXT("A=1") }) },
	{ AGENT(AGENT_PROCESS, .data = TEXT("process")) },
	{ AGENT(AGENT_FILES, .data = TEXT("files")) },
	{ AGENT(AGENT_PORT_MSG, .data = TEXT("port")) },
	{ AGENT(AGENT_REPORT, .data = TEXT("report")) },
	{ AGENT(AGENT_DENIED, .denied = { "a.test", 443, "why", 2, true }) },
	{ AGENT(AGENT_TRUST, .data = TEXT("certificate")) },
	{ AGENT(AGENT_TERMS, .data = TEXT("terms")) },
	{ AGENT(.type = AGENT_FREEZE) },
	{ AGENT(.type = AGENT_THAW) },
	{ AGENT(AGENT_RESEED, .seed.entropy = { 1, [63] = 2 }) },
	{ AGENT(AGENT_MOUNT, .mount = { BAYS - 1, MOUNT }) },
	{ AGENT(AGENT_VOLUME, .data = TEXT("volume")) },
	{ AGENT(.type = AGENT_FINISH) },
	{ AGENT(AGENT_SERVICE, .service = { TEXT("a\0b"), TEXT("c"), "u", true, true, 5 }) },
	{ BROKER(BROKER_ASK_STORAGE, 15, PEER,
		 .storage = { STORAGE_ACTIONS - 1, CALLER_PREVIEW, ITEM_VOLUME, "n1x", "name",
			      "token", "tenant", "after", 1, true, true, true, true, 2, 3, 4, 5, 6,
			      .detail = "detail" }) },
	{ BROKER(BROKER_ASK_TEMPLATE, 16, PEER,
		 .library = { TEMPLATE_ACTIONS - 1, CALLER_PREVIEW, true, true, "a:b", TEXT("tag"),
			      SIZE, "build", DIGEST, "upload", "token", UPLOAD_BYTES_MAX, "after",
			      1 }) },
	{ BROKER(BROKER_TEMPLATES, 16, .page = { TEXT("versions"), true }) },
	{ BROKER(BROKER_BUILD, 16,
		 .build = { "id", "name", TEXT("tag"), SIZE, BUILD_FAILED, "version", "why", 1,
			    2 }) },
	{ BROKER(BROKER_UPLOAD, 16, .upload = { true, "token" }) },
	{ FAMILY_VERSION, &(const struct template_version){ "name", "version", "place", OWNER_NODE,
							    TEXT("tag"), SIZE, 1, 2, "why" } },
	{ FAMILY_BUILD,
	  &(const struct build_msg){ BUILD_FAIL, DIGEST, "name", "layer", ROOT_BYTES_MAX, 1,
				     BAYS - 1, 2, 3, TEXT("note"), SIZE, TEXT("setup"),
				     TEXT("prepare"), TEXT("rehearse"), "why" } },
	{ BROKER(BROKER_STORED, 15, .page = { TEXT("stored"), true }) },
	{ BROKER(BROKER_ASK_USE, 9, PEER,
		 .use = { USE_PORT,
			  { "n1x", CALLER_PREVIEW, "a", "t", "v1_s", TEXT("p:read::"), true, 5 },
			  6,
			  80,
			  WISH_PART_E2B,
			  true,
			  "GET /" },
		 .wish = TEXT("wish")) },
	{ BROKER(BROKER_SANDBOX, 10,
		 .sandbox = { "n1x", "tiny", "dev", 1, 2, 3, 4, 5, true, "host", "a", "t", true, 6,
			      3, LIFECYCLE, MOUNTS, TEXT("k\0v") },
		 .mounts = MOUNTS, .resumed = true, .variables = TEXT("A=b"),
		 .view = TEXT("view")) },
	{ BROKER(BROKER_ASK_CREATE, 11, PEER,
		 .order = { "tiny",
			    1,
			    2,
			    3,
			    true,
			    "host",
			    TEXT("k\0v"),
			    { "key", DIGEST },
			    LIFECYCLE },
		 .mounts = MOUNTS) },
	{ BROKER(BROKER_ASK_KEEP, 12, .create_id = 11) },
	{ BROKER(BROKER_ASK_LIST, 13, PEER,
		 .filter = { "tiny", TEXT("k\0v"), 1, true, true, true, { 2, "n1x" }, 3 }) },
	{ BROKER(BROKER_PAGE, 13, .page = { TEXT("records"), true }) },
	{ BROKER(BROKER_ASK_SECRET, 14, PEER,
		 .secret = { SECRET_PUT, "acme", "TOKEN", .has_expiry = true, .expires_ms = 9,
			     .hosts = TEXT("a.example\0"), .header = "X-Key",
			     .value = TEXT("v") }) },
	{ BROKER(BROKER_SECRETS, 14, .page = { TEXT("secrets"), true }) },
	{ BROKER(BROKER_ASK_NODE, 1, .peer = PEER) },
	{ BROKER(BROKER_ASK_RUN, 2, PEER, .run = { "tiny", "true" }, .mounts = MOUNTS,
		 .policy = TEXT("policy"), .deed = TEXT("deed"), .labels = 3) },
	{ BROKER(BROKER_ASK_ADMIN, 7, PEER, .admin = { ADMIN_SUPPORT, "boot=previous" }) },
	{ BROKER(BROKER_ASK_POLICY, 15, PEER, .body = TEXT("body")) },
	{ BROKER(BROKER_ASK_KEY, 15, PEER, .body = TEXT("body")) },
	{ BROKER(BROKER_ASK_APPROVAL, 15, PEER, .body = TEXT("body")) },
	{ BROKER(BROKER_ASK_PLAN, 15, PEER, .body = TEXT("body")) },
	{ BROKER(BROKER_ASK_OUTPUT, 15, PEER, .body = TEXT("body")) },
	{ BROKER(BROKER_ASK_AUDIT, 15, PEER, .body = TEXT("body")) },
	{ BROKER(BROKER_ASK_REVIEW, 15, PEER, .body = TEXT("body")) },
	{ BROKER(BROKER_OUTCOME, 15, PEER, .body = TEXT("body")) },
	{ BROKER(BROKER_REPLY, 15, .body = TEXT("body")) },
	{ BROKER(BROKER_HELD, 15, .held = { "n1a", 1 }) },
	{ BROKER(BROKER_GUEST, 0, .peer = PEER) },
	{ BROKER(BROKER_REVIEW, 0, .peer = PEER) },
	{ BROKER(BROKER_ENDED, 0, .ended = { "dev1", "why" }) },
	{ BROKER(BROKER_ADMIN, .id = 8) },
	{ BROKER(BROKER_CANCEL, .id = 3) },
	{ BROKER(BROKER_ASK_FIGURES, 4, PEER, .body = TEXT("{}")) },
	{ BROKER(BROKER_TALLY, 4, .body = TEXT("tally")) },
	{ BROKER(BROKER_NODE, 4, .node = NODE, .warning = "mind") },
	{ BROKER(BROKER_GRANT, 5, .grant = { "n1x", "tiny", START_BOOT, 1 }, .mounts = MOUNTS) },
	{ BROKER(BROKER_REFUSAL, 6, .refusal = { REFUSED_UNRECORDED, 5, "why" }) },
	{ CORE(CORE_LINK, .link = LINK_NUMBERS - 1) },
	{ CORE(.type = CORE_SERVING) },
	{ CORE(CORE_STATUS, .status = { 1, NODE }) },
	{ CORE(CORE_ASK_STATUS, .status.token = 2) },
	{ CORE(CORE_OFFER, .slot = { 3, 1, TABLE_MAX - 1, true, "n1x", "" }) },
	{ CORE(CORE_KEPT, .slot.serial = 6) },
	{ CORE(CORE_GONE, .slot = { .serial = 7, .why = "why" }) },
	{ CORE(CORE_KEEP, .slot.serial = 8) },
	{ CORE(CORE_END, .slot.serial = 9) },
	{ CORE(CORE_RECLAIM, .slot.serial = 4) },
	{ CORE(CORE_TAKEN, .slot.serial = 5) },
	{ CORE(CORE_QUEUE, .queue = { 3, { 2, 0, 1 } }) },
	{ CORE(CORE_ADMIN, .admin = { ADMIN_SUPPORT, PEER }) },
	{ CORE(CORE_WRONG_KEY, .admin = { ADMIN_UNLOCK, PEER }) },
	{ CORE(.type = CORE_TRUST) },
	{ CORE(CORE_CONFIG, .config = { CONFIG_NETWORK_ONLY, "n1", true, DIGEST, true }) },
	{ CORE(CORE_IDENTITY, .identity = IDENTITY) },
	{ CORE(.type = CORE_SELFTEST) },
	{ CORE(.type = CORE_REBOOT) },
	{ CORE(.type = CORE_POWEROFF) },
	{ CORE(CORE_DONE, .done = { CORE_CONFIG, "why", true }) },
	{ CORE(CORE_NETWORK, .network = NETWORK) },
	{ CORE(.type = CORE_LOG_DIR) },
	{ CORE(.type = CORE_CEILING) },
	{ CORE(.type = CORE_ASSUME) },
	{ CORE(CORE_WISH, .slot.serial = 10) },
	{ CORE(CORE_STANDING, .slot.serial = 10) },
	{ CORE(CORE_ENDED, .slot = { .serial = 10, .why = "why" }) },
	{ CORE(CORE_UPDATE, .update = { true, true, 600, 1200 }) },
	{ CORE(CORE_DRAINED, .drain = { true, 3, 2 }) },
	{ CORE(CORE_LOST, .slot.why = "why") },
	{ CORE(.type = CORE_PING) },
	{ CORE(CORE_EGRESS, .slot = { .serial = 11, .sandbox = "n1x" }) },
	{ CORE(.type = CORE_DEPOT) },
	{ CORE(.type = CORE_STORAGE) },
	{ CORE(CORE_REVIVE, .revival = { .token = 1,
					 .save = "save",
					 .sandbox = "n1x",
					 .renamed = true,
					 .from_disk = true,
					 .cpus = 2,
					 .memory_bytes = 64 * MIB,
					 .disk_bytes = GIB }) },
	{ CORE(.type = CORE_PLAN) },
	{ CORE(CORE_ENLIST,
	       .enlistment = { TEMPLATES_MAX, 1, 2, 3, "item", "", DIGEST, SPEC, true, true }) },
	{ CORE(CORE_DISMISS, .slot.template = TABLE_MAX - 1) },
	{ CORE(CORE_ENLISTED, .slot = { .token = 1, .template = TEMPLATES_MAX, .why = "why" }) },
	{ CORE(CORE_TRIM, .coming_bytes = 1) },
	{ CORE(CORE_BUDGET, .budget_bytes = GIB) },
	{ CORE(.type = CORE_BUILD) },
	{ CORE(CORE_GIVE_UP, .slot.token = 12) },
	{ CORE(CORE_REVIVED,
	       .slot = { .serial = 13, .token = 14, .sandbox = "n1x", .why = "why" }) },
	{ VMM(VMM_ATTACH, .attach = { BAYS - 1, true }) },
	{ VMM(.type = VMM_WAKE) },
	{ VMM(.type = VMM_FINISH) },
	{ VMM(VMM_SAVE, .with_memory = true) },
	{ VMM(VMM_FILE, .file = { SAVE_ROOT, 0 }) },
	{ VMM(VMM_BYTES, .file = { SAVE_MEMORY, GIB }) },
	{ VMM(.type = VMM_CONNECTION) },
	{ VMM(VMM_START, .start = { VMM_BOOT, true, true, "n1x", SPEC, true }) },
	{ VMM(.type = VMM_HURRY) },
	{ VMM(.type = VMM_WARM) },
	{ VMM(.type = VMM_SEEDED) },
	{ VMM(.type = VMM_PING) },
	{ VMM(.type = VMM_UNREADABLE) },
	{ VMM(.type = VMM_SAVED) },
	{ VMM(.type = VMM_OPEN) },
	{ VMM(VMM_FAILED, .problem = "why") },
	{ FAMILY_PLAN, &sound_plan },
	{ FAMILY_PLAN, &(const struct plan){ .problem = "why" } },
	{ FAMILY_RELAY, &(const struct relay_msg){ RELAY_LOOK_UP, .look_up = { "a.test", 1 } } },
	{ FAMILY_RELAY, &(const struct relay_msg){ RELAY_OPEN, .open = { "a.test", 80 } } },
	{ FAMILY_RELAY, &(const struct relay_msg){ RELAY_DATA, .data = TEXT("data") } },
	{ FAMILY_RELAY, &(const struct relay_msg){ RELAY_DENIED, .why = "why" } },
	{ FAMILY_LINK,
	  &(const struct link_msg){ LINK_REFUSED, .refused = { "a.test", 80, "why" } } },
	{ FAMILY_LINK, &(const struct link_msg){ LINK_ASSUME, .placeholder = "place" } },
	{ FAMILY_LINK,
	  &(const struct link_msg){ LINK_QUESTION, 7,
				    .question = { QUESTION_REQUEST, "a.test", .port = 443,
						  .ruling = { VERDICT_ASK, "rule" }, LABEL_PRIVATE,
						  true, "GET", TEXT("/"), true, TEXT("TOKEN") } } },
	{ FAMILY_LINK, &(const struct link_msg){ LINK_WITHDRAW, .id = 7 } },
	{ FAMILY_LINK, &(const struct link_msg){ LINK_ANSWER, 7,
						 .answer = { VERDICT_DENY, true, true, "why" } } },
	{ FAMILY_LINK, &(const struct link_msg){ LINK_KEYS, .placeholder = "place" } },
	{ FAMILY_LINK, &(const struct link_msg){ .type = LINK_CALL } },
	{ FAMILY_LINK, &(const struct link_msg){ LINK_CALLED, .called = { true, "why" } } },
	{ FAMILY_ROLE_REQUEST,
	  &(const struct role_request){ "role", "n1x", "tenant", TEXT("a:b"), "sts", "region",
					"metadata", TEXT("ca") } },
	{ FAMILY_ROLE_ANSWER,
	  &(const struct role_answer){ "why", { "id", "secret", "token" }, 9 } },
	{ FAMILY_CEILING, &(const struct egress_ceiling){ TEXT("*"),
							  TEXT("a.test"),
							  { 1, 2, 3, 4 },
							  TEXT("ca"),
							  { "sts", "region", "metadata" },
							  TEXT("b.test\0") } },
	{ FAMILY_WISH, &(const struct egress_wish){ true,
						    TEXT("*"),
						    TEXT("10.0.0.0/8"),
						    { 1, 2, 3, 4 },
						    PROXY,
						    true,
						    TEXT("192.0.2.53"),
						    1,
						    { CREDENTIAL } } },
	{ FAMILY_VIEW,
	  &(const struct egress_view){ { .allow = TEXT("*") }, true, TEXT("a.test") } },
	{ FAMILY_ORDER,
	  &(const struct egress_order){
		  { TEXT("*"), TEXT("a.test"), TEXT("b.test"), .deny = TEXT("::1") },
		  { 1, { { .kind = LEVEL_TENANT, .name = "acme" } } },
		  LABEL_PRIVATE,
		  true,
		  { 1, 2, 3, 4 },
		  PROXY,
		  1,
		  RESOLVERS,
		  TEXT("ca"),
		  TEXT("cert"),
		  TEXT("key"),
		  1,
		  { CREDENTIAL } } },
	{ FAMILY_REVIEW_REQUEST,
	  &(const struct review_request){ "n1x", TEXT("deed"), 443, FEEDS_ALL, true } },
	{ FAMILY_STORE, &(const struct store_answer){ DIGEST, true } },
	{ FAMILY_ADMIN, &(const struct admin_reply){ ADMIN_CONFLICT, TEXT("why") } },
	{ FAMILY_TRUST, &(const struct trust){ TEXT("ca"), 1, { { DIGEST, "0a" } }, NULL } },
	{ FAMILY_CREDENTIALS, &(const struct credentials){ TEXT("cert"), TEXT("key") } },
	{ FAMILY_SURVEY,
	  &(const struct survey){ "why", "/dev/vda5", SOURCE_CIDATA, TEXT("name: a"), SLOTS } },
	{ FAMILY_STATE, &(const struct state_answer){ "why", "mind", 2, true, true, true, true } },
	{ FAMILY_DISK_KEY, &(const struct disk_key_request){ { "key" }, { "new" }, true } },
	{ FAMILY_FILES,
	  &(const struct files_msg){
		  FILES_WRITE,
		  .ask = { "a", "b", { RANGE_TAIL, 1, 2 }, 0644, .metadata = TEXT("k\0v") } } },
	{ FAMILY_FILES,
	  &(const struct files_msg){ FILES_CONTENT, .content = { CONTENT_PART, 3, 1, 2 } } },
	{ FAMILY_FILES, &(const struct files_msg){ FILES_WATCHING, .watcher = 7 } },
	{ FAMILY_PROCESS, &(const struct process_msg){ PROCESS_START, .start = { TEXT("a"),
										 TEXT("b"),
										 TEXT("C=d"),
										 "cwd",
										 "tag",
										 1,
										 STREAMS_TERMINAL,
										 { 3, 4 },
										 true } } },
	{ FAMILY_PROCESS,
	  &(const struct process_msg){ PROCESS_ATTACH,
				       .attach = { { 1, "tag" }, true, { 2, 3 } } } },
	{ FAMILY_PROCESS, &(const struct process_msg){ PROCESS_PASSED, .passed = { 1, 2 } } },
	{ FAMILY_PROCESS,
	  &(const struct process_msg){ PROCESS_STARTED, .started = { 1, true, { 2, 3 } } } },
	{ FAMILY_PROCESS,
	  &(const struct process_msg){ PROCESS_ENDED, .end = { 1, 2, true, true } } },
	{ FAMILY_PROCESS,
	  &(const struct process_msg){ PROCESS_INFO, .info = { 1, true, 2, "tag", "user", "cwd",
							       TEXT("a"), TEXT("B=c") } } },
	{ FAMILY_REPORT, &(const struct report_msg){ REPORT_ASK_LOG, .ask_log = { 1, 2 } } },
	{ FAMILY_REPORT,
	  &(const struct report_msg){ REPORT_SAMPLE, .sample = { 1, 2, 3, 4, 5, 6, 7 } } },
	{ FAMILY_REPORT, &(const struct report_msg){ REPORT_ENTRY, .entry = { 1, 2, LOG_STDERR, 3,
									      TEXT("text") } } },
};

#define for_each_sample(s) \
	for (const struct sample *s = samples; s < samples + ARRAY_LEN(samples); s++)

static struct buf bytes = { .max = PLAN_MAX };
static const uint8_t zeros[AGENT_STRINGS_MAX + 1];

static int encode(enum family family, const void *message)
{
	buf_drop(&bytes, bytes.len);
	return wire_encode(message_families[family].fields, message, &bytes);
}

/* A word that points into the bytes starts a span. Once checked, it is made to point as sent. */
static void compare_spans(char *got, const char *sent, size_t size)
{
	for (size_t at = 0; at + sizeof(struct span) <= size; at += sizeof(void *)) {
		struct span came, went;

		memcpy(&came, got + at, sizeof(came));
		memcpy(&went, sent + at, sizeof(went));
		if ((uintptr_t)came.data - (uintptr_t)bytes.data > bytes.len)
			continue;
		assert_true(span_equal(came, went));
		memcpy(got + at, &went, sizeof(went));
	}
}

static void every_field_comes_back(void **state)
{
	(void)state;
	for_each_sample(s)
	{
		const struct message_family *f = &message_families[s->family];
		cleanup_free char *got = calloc(1, f->size);

		assert_int_equal(encode(s->family, s->message), 0);
		assert_int_equal(wire_decode(f->fields, got, buf_span(&bytes)), 0);
		compare_spans(got, s->message, f->size);
		assert_memory_equal(got, s->message, f->size);
	}
}

static void every_type_has_a_sample_and_no_other_is_read(void **state)
{
	const uint32_t counts[] = { AGENT_MSG_TYPES, BROKER_MSG_TYPES, CORE_MSG_TYPES,
				    VMM_MSG_TYPES };

	(void)state;
	for (size_t family = 0; family < ARRAY_LEN(counts); family++) {
		uint64_t seen = 0;

		for_each_sample(s) if (s->family == family)
			seen |= 1ULL << *(const uint32_t *)s->message;
		assert_int_equal(seen, (1ULL << counts[family]) - 1);
		assert_int_equal(check_message(family, span_of(&counts[family], 4)), -EMSGSIZE);
	}
}

static void truncations_and_trailing_bytes_are_refused(void **state)
{
	(void)state;
	for_each_sample(s)
	{
		encode(s->family, s->message);
		for (size_t len = 0; len < bytes.len; len++)
			assert_int_equal(check_message(s->family, span_of(bytes.data, len)),
					 -EBADMSG);
		buf_put(&bytes, "", 1);
		assert_int_equal(check_message(s->family, buf_span(&bytes)), -EBADMSG);
	}
}

static void random_damage_is_refused_or_read_faithfully(void **state)
{
	int accepted = 0, rounds = 0;
	uint8_t noise[64];

	(void)state;
	for_each_sample(s)
	{
		for (int i = 0; i < 100; i++, rounds++) {
			encode(s->family, s->message);
			for (int flips = 1 + random_below(3); flips > 0; flips--)
				bytes.data[random_below(bytes.len)] ^= 1 << random_below(8);
			accepted += check_message(s->family, buf_span(&bytes)) == 0;
			random_fill(noise, sizeof(noise));
			check_message(s->family, span_of(noise, random_below(sizeof(noise))));
			check_agent_frame(span_of(noise, sizeof(noise)));
		}
	}
	assert_in_range(accepted, rounds / 10, rounds * 9 / 10);
}

/* Also for the families that have no sample. */
static void mostly_zeros_are_refused_or_read_faithfully(void **state)
{
	static uint8_t room[IMPROVISED_MAX];

	(void)state;
	for (enum family family = 0; family < FAMILIES; family++) {
		const struct message_family *f = &message_families[family];
		cleanup_free void *message = calloc(1, f->size);

		for (int round = 0; round < 50; round++) {
			uint8_t start[64] = { 0 };

			for (int i = 0; i < round % 4; i++)
				start[random_below(sizeof(start) / 4) * 4] = random_below(8);

			struct span some = span_of(start, sizeof(start));
			struct span whole = improvise(f->fields, message, some, room);

			check_message(family, some);
			assert_true(whole.len == 0 || check_message(family, whole) == 0);
		}
	}
}

/* The same function checks both ways, so what cannot be written cannot be read. */
#define assert_limit(family, base, member, good, bad, code) \
	do {                                                \
		__auto_type m = ((void)0, base);            \
		m.member = (good);                          \
		assert_int_equal(encode(family, &m), 0);    \
		m.member = (bad);                           \
		assert_int_equal(encode(family, &m), code); \
	} while (0)
#define assert_max(family, base, member, max) \
	assert_limit(family, base, member, max, (max) + 1, -EMSGSIZE)

static void fields_are_taken_at_their_limits_and_not_past(void **state)
{
	static const struct agent_msg run = { AGENT_EXEC, .exec.argv = TEXT("true") };
	static const struct agent_msg data = { AGENT_DATA, .data.data = zeros };
	static const struct agent_msg env = { AGENT_CONTEXT, .context.env.data = zeros };
	static const struct agent_msg ended = { .type = AGENT_EXIT }, put = { .type = AGENT_PUT };
	static const struct core_msg queue = { CORE_QUEUE, .queue.count = 1 };
	static const struct core_msg status = { CORE_STATUS, .status.node = NODE };
	static const struct broker_msg refusal = { .type = BROKER_REFUSAL };

	(void)state;
	assert_limit(FAMILY_AGENT, run, exec.argv.len, 5, 0, -EBADMSG);
	assert_limit(FAMILY_AGENT, run, exec.argv.len, 5, 4, -EBADMSG);
	assert_max(FAMILY_AGENT, data, data.len, AGENT_DATA_MAX);
	assert_max(FAMILY_AGENT, env, context.env.len, AGENT_STRINGS_MAX);
	assert_max(FAMILY_AGENT, ended, exit.code, 255);
	assert_max(FAMILY_AGENT, ended, exit.signal, 64);
	assert_max(FAMILY_AGENT, put, file.mode, 07777);
	assert_max(FAMILY_CORE, queue, queue.count, QUEUE_MAX);
	assert_max(FAMILY_CORE, queue, queue.templates[0], TABLE_MAX - 1);
	assert_max(FAMILY_CORE, status, status.node.template_count, TEMPLATES_MAX);
	assert_max(FAMILY_CORE, status, status.node.templates[0].state, TEMPLATE_STATES - 1);
	assert_max(FAMILY_BROKER, refusal, refusal.reason, REFUSAL_REASONS - 1);
}

#define assert_spec(member, good, bad, code) \
	assert_limit(FAMILY_PLAN, sound_plan, templates[1].spec.member, good, bad, code)

static void plan_holds_only_what_core_can_use(void **state)
{
	(void)state;
	assert_limit(FAMILY_PLAN, sound_plan, default_template, 1, 2, -EBADMSG);
	assert_max(FAMILY_PLAN, sound_plan, queue_timeout_ms, QUEUE_TIMEOUT_MAX_MS);
	assert_max(FAMILY_PLAN, sound_plan, templates[1].warm, SLOTS_MAX);
	assert_limit(FAMILY_PLAN, sound_plan, templates[1].source[0], 'a', '.', -EBADMSG);
	assert_limit(FAMILY_PLAN, sound_plan, templates[1].source[0], 'a', '\0', -EBADMSG);
	assert_limit(FAMILY_PLAN, sound_plan, templates[1].source[1], '.', '/', -EBADMSG);
	assert_spec(cpus, 1, 0, -EBADMSG);
	assert_spec(cpus, SANDBOX_CPUS_MAX, SANDBOX_CPUS_MAX + 1, -EMSGSIZE);
	assert_spec(memory_bytes, SANDBOX_MEMORY_MIN, SANDBOX_MEMORY_MIN - 2 * MIB, -EBADMSG);
	assert_spec(memory_bytes, SANDBOX_MEMORY_MAX, SANDBOX_MEMORY_MAX + 2 * MIB, -EBADMSG);
	assert_spec(memory_bytes, 66 * MIB, 65 * MIB, -EBADMSG);
	assert_spec(disk_bytes, SANDBOX_DISK_MIN, SANDBOX_DISK_MIN - MIB, -EBADMSG);
	assert_spec(disk_bytes, SANDBOX_DISK_MAX, SANDBOX_DISK_MAX + MIB, -EBADMSG);
}

static void digest_is_64_lower_case_digits(void **state)
{
	static const struct store_answer answer = { DIGEST, false };

	(void)state;
	assert_limit(FAMILY_STORE, answer, key[63], 'f', 'F', -EBADMSG);
	assert_limit(FAMILY_STORE, answer, key[63], 'f', '\0', -EBADMSG);
	assert_limit(FAMILY_STORE, answer, key[0], '0', '/', -EBADMSG);
	assert_false(is_digest(DIGEST "0"));
	assert_false(is_digest(DIGEST "/"));
}

#define FILL(array) memset(array, 'x', sizeof(array) - 1)

static void largest_messages_fit_their_carriers(void **state)
{
	static struct broker_msg status = { BROKER_NODE, .node.template_count = TEMPLATES_MAX };
	struct vmm_msg start = { VMM_START, .start.spec = SPEC };
	struct span most = span_of(zeros, AGENT_STRINGS_MAX);
	struct agent_msg run = { AGENT_EXEC, .exec = { most, most } };
	struct sandbox_spec *spec = &start.start.spec;

	(void)state;
	for (int i = 0; i < TEMPLATES_MAX; i++) {
		FILL(status.node.templates[i].name);
		FILL(status.node.templates[i].problem);
	}
	assert_int_equal(encode(FAMILY_BROKER, &status), 0);
	assert_in_range(bytes.len, 1, CHANNEL_MESSAGE_MAX);
	spec->setup = span_of(zeros, SETUP_MAX);
	spec->prepare = spec->rehearse = span_of(zeros, SCRIPT_MAX);
	assert_int_equal(encode(FAMILY_VMM, &start), 0);
	assert_in_range(bytes.len, 1, CHANNEL_MESSAGE_MAX);
	bytes.len = 0;
	assert_int_equal(agent_put(&bytes, &run), 0);
	assert_int_equal(check_agent_frame(buf_span(&bytes)), bytes.len);
}

/* Stored snapshots hold agents that know these numbers. */
static void agent_frames_keep_their_layout(void **state)
{
	static const uint32_t in_order[] = {
		AGENT_SETUP, AGENT_SEED,    AGENT_CLOCK, AGENT_CONTEXT, AGENT_PUT,    AGENT_EXEC,
		AGENT_DATA,  AGENT_END,	    AGENT_HELLO, AGENT_STDOUT,	AGENT_STDERR, AGENT_EXIT,
		AGENT_FILE,  AGENT_SKIPPED, AGENT_DONE,	 AGENT_FAILED,
	};
	static const uint8_t frame[] = { 13, 0, 0, 0, 4, 0, 0, 0, 1, 0, 0, 0, 'a', 0xa4, 1, 0, 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(in_order); i++)
		assert_int_equal(in_order[i], i);
	bytes.len = 0;
	assert_int_equal(agent_put(&bytes, &(struct agent_msg){ AGENT_PUT, .file = { "a", 0644 } }),
			 0);
	assert_int_equal(bytes.len, sizeof(frame));
	assert_memory_equal(bytes.data, frame, sizeof(frame));
	for (size_t len = 0; len < sizeof(frame); len++)
		assert_int_equal(check_agent_frame(span_of(frame, len)), 0);
}

static void oversized_frame_is_refused_from_its_length_alone(void **state)
{
	(void)state;
	assert_int_equal(check_agent_frame(span_of(&(uint32_t){ AGENT_FRAME_MAX - 4 }, 4)), 0);
	assert_int_equal(check_agent_frame(span_of(&(uint32_t){ AGENT_FRAME_MAX - 3 }, 4)),
			 -EMSGSIZE);
	assert_int_equal(check_agent_frame(span_of(zeros, 4)), -EBADMSG);
}

static void long_data_is_split_and_goes_whole_or_not_at_all(void **state)
{
	const size_t header = 12;
	cleanup_buf struct buf out = BUF_INIT(AGENT_DATA_MAX + 1 + 2 * header);

	(void)state;
	assert_int_equal(agent_put_data(&out, AGENT_DATA, span_of(zeros, AGENT_DATA_MAX + 2)),
			 -EMSGSIZE);
	assert_int_equal(out.len, 0);
	assert_int_equal(agent_put_data(&out, AGENT_DATA, span_of(zeros, AGENT_DATA_MAX + 1)), 0);
	assert_int_equal(check_agent_frame(buf_span(&out)), header + AGENT_DATA_MAX);
	buf_drop(&out, header + AGENT_DATA_MAX);
	assert_int_equal(check_agent_frame(buf_span(&out)), header + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_field_comes_back),
		cmocka_unit_test(every_type_has_a_sample_and_no_other_is_read),
		cmocka_unit_test(truncations_and_trailing_bytes_are_refused),
		cmocka_unit_test(random_damage_is_refused_or_read_faithfully),
		cmocka_unit_test(mostly_zeros_are_refused_or_read_faithfully),
		cmocka_unit_test(fields_are_taken_at_their_limits_and_not_past),
		cmocka_unit_test(plan_holds_only_what_core_can_use),
		cmocka_unit_test(digest_is_64_lower_case_digits),
		cmocka_unit_test(largest_messages_fit_their_carriers),
		cmocka_unit_test(agent_frames_keep_their_layout),
		cmocka_unit_test(oversized_frame_is_refused_from_its_length_alone),
		cmocka_unit_test(long_data_is_split_and_goes_whole_or_not_at_all),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
