/* The stage, with a depot and guests that do what the broker asks when a test lets them. */
#pragma once

#include "lib/msg/vmm_msg.h"
#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/storage/record.h"
#include "supervisor/broker/volume/tenures.h"
#include "tests/broker/stage.h"

#define scene_test(name) cmocka_unit_test_setup_teardown(name, start_scene, stop_scene)
#define LIFE_MS 600000
#define SAVE_BYTES (10 * MIB)
#define SUCCESS DEPOT_CAUSES

struct kept_item {
	struct depot_msg m; /* that made it, or that asks for something */
	uint8_t record[2048];
	bool altered;
};

struct kept_items {
	size_t count;
	struct kept_item at[64];
};

static struct kept_items disk, errands;
static struct kept_item parcel; /* the last export, and the next import */
static struct guest {
	char id[SANDBOX_ID_SIZE];
	bool awake;
	int streams, volumes;
} guests[SERIALS];
static struct sandbox_order order;
static struct volume_mounts mounts;
static struct buf wish_bytes = { .max = WISH_BYTES_MAX };
static struct buf own_policy = { .max = POLICY_BYTES_MAX }; /* of the creates that follow */
static uint64_t last_id, ids_made;

static inline void keep_item(struct kept_item *k, const struct depot_msg *m)
{
	assert_true(m->item.record.len <= sizeof(k->record));
	if (m->item.record.len > 0)
		memmove(k->record, m->item.record.data, m->item.record.len);
	k->m = *m;
	k->m.item.record.data = k->record;
}

static inline struct kept_item *append_item(struct kept_items *all, const struct depot_msg *m)
{
	assert_true(all->count < ARRAY_LEN(all->at));
	keep_item(&all->at[all->count], m);
	all->at[all->count].altered = false;
	return &all->at[all->count++];
}

static inline void remove_item(struct kept_items *all, struct kept_item *k)
{
	for (all->count--; k < all->at + all->count; k++) {
		keep_item(k, &k[1].m);
		k->altered = k[1].altered;
	}
}

static inline struct kept_item *on_disk(const char *id)
{
	for (struct kept_item *k = disk.at; k < disk.at + disk.count; k++)
		if (strcmp(k->m.item.id, id) == 0)
			return k;
	return NULL;
}

static inline struct record record_in(const struct kept_item *k)
{
	struct record record;
	struct error err;

	assert_int_equal(record_parse(k->m.item.record, k->m.item.tenant, &record, &err), 0);
	return record;
}

static inline struct kept_item *paused_on_disk(const char *sandbox)
{
	for (struct kept_item *k = disk.at; k < disk.at + disk.count; k++) {
		if (k->m.item.kind != ITEM_PAUSED || k->m.passing)
			continue;

		cleanup_record struct record record = record_in(k);

		if (strcmp(record.sandbox->record.id, sandbox) == 0)
			return k;
	}
	return NULL;
}

static inline bool vmm_lives(uint64_t serial)
{
	return core.slots[serial].count > 0 && core.slots[serial].fd[OFFER_FD_DOOR] >= 0 &&
	       (core.records[serial].count > 0 || !lease_is_closed(serial));
}

/* The serial of the sandbox's living slot, or 0. */
static inline uint64_t slot_of(const char *sandbox)
{
	for (uint64_t serial = 1; serial < SERIALS; serial++)
		if (vmm_lives(serial) && strcmp(guests[serial].id, sandbox) == 0)
			return serial;
	return 0;
}

/* Core has yet to say so. */
static inline void vmm_exits(uint64_t serial)
{
	close_fd(&core.slots[serial].fd[OFFER_FD_DOOR]);
}

static inline void hear_door(uint64_t serial)
{
	struct guest *g = &guests[serial];
	struct channel_fds fds;
	struct vmm_msg m;

	while (vmm_lives(serial) && channel_receive(core.slots[serial].fd[OFFER_FD_DOOR],
						    vmm_msg_fields, &m, &fds) == 0) {
		/* Or a power cut would bring back a past that its volumes and clients have left. */
		if (!g->awake && (m.type == VMM_WAKE || m.type == VMM_OPEN))
			assert_null(paused_on_disk(g->id));
		g->awake |= m.type == VMM_WAKE || m.type == VMM_OPEN;
		g->streams += m.type == VMM_OPEN;
		g->volumes += m.type == VMM_ATTACH;
		channel_fds_done(&fds);
		if (m.type == VMM_FINISH)
			vmm_exits(serial);
	}
}

/* Lets the broker do all that it can without the depot or a slot. */
static inline void turn(void)
{
	static struct depot_msg m;
	struct channel_fds fds;

	for (bool busy = true; busy;) {
		busy = tend() == 0;
		for (uint64_t serial = 1; serial < SERIALS; serial++)
			hear_door(serial);
		tenures_hear(&broker);
		if (broker.answered < broker.asked) {
			send_status(core.token);
			busy = true;
		}
		busy |= broker.stirred;
	}
	while (channel_receive(depot_end, depot_msg_fields, &m, &fds) == 0) {
		append_item(&errands, &m);
		channel_fds_done(&fds);
	}
}

static inline void wait_ms(uint64_t ms)
{
	now_ms += ms;
	turn();
}

static inline void core_notices_exit(uint64_t serial)
{
	core_says(&(struct core_msg){ CORE_GONE, .slot = { .serial = serial, .why = "it died" } },
		  NULL);
	turn();
}

static inline void depot_says(const struct depot_msg *m, const struct channel_fds *fds)
{
	assert_int_equal(channel_send(depot_end, depot_msg_fields, m, fds), 0);
	depot_link_hear(&broker);
	turn();
}

static inline uint32_t store_item(struct depot_msg *m)
{
	struct kept_item *old = on_disk(m->item.id);

	m->item.stored_bytes = SAVE_BYTES;
	if (m->item.kind != ITEM_VOLUME)
		m->item.size_bytes = SANDBOX_DISK_MIN;
	if (item_charge_bytes(&m->item) > m->bytes_max)
		return DEPOT_OVER_QUOTA;
	if (old)
		remove_item(&disk, old);
	append_item(&disk, m);
	return SUCCESS;
}

static inline uint32_t store_root(struct depot_msg *m)
{
	const struct kept_item *source = on_disk(m->source);
	struct item *item = &m->item;
	static uint64_t roots_made;

	if (m->source[0] && (!source || source->altered))
		return source ? DEPOT_DAMAGED : DEPOT_MISSING;
	if (item->size_bytes > m->bytes_max)
		return DEPOT_OVER_QUOTA;
	item->stored_bytes = item->size_bytes;
	item->size_bytes += source ? source->m.item.size_bytes : m->template[0] ? GIB : 0;
	item->root_serial = item->kind == ITEM_TEMPLATE ? ++roots_made : 0;
	append_item(&disk, m);
	return SUCCESS;
}

static inline uint32_t save_guest(struct kept_item *errand)
{
	cleanup_record struct record record = record_in(errand);
	uint64_t serial = slot_of(record.sandbox->record.id);
	uint32_t cause = serial ? store_item(&errand->m) : DEPOT_GUEST_FAULT;

	if (cause == SUCCESS && record.kind == ITEM_PAUSED)
		vmm_exits(serial);
	return cause;
}

/* Leaves in the errand what the answer is to tell. */
static inline uint32_t carry_out(struct kept_item *errand)
{
	struct depot_msg *m = &errand->m;
	struct kept_item *k = on_disk(m->type == DEPOT_COPY ? m->source : m->item.id);

	if (m->type == DEPOT_SAVE)
		return save_guest(errand);
	if (m->type == DEPOT_APPEND || m->type == DEPOT_LINK)
		return store_root(m);
	if (m->type == DEPOT_IMPORT) {
		m->passing = true;
		m->item.kind = parcel.m.item.kind;
		m->item.has_memory = parcel.m.item.has_memory;
		m->item.size_bytes = parcel.m.item.size_bytes;
		m->item.record = parcel.m.item.record;
	}
	if (m->type == DEPOT_IMPORT || m->type == DEPOT_MAKE_VOLUME)
		return store_item(m);
	if (!k)
		return DEPOT_MISSING;
	if (m->type == DEPOT_COPY)
		return store_item(m);
	if (m->type == DEPOT_AMEND)
		keep_item(k, m);
	else if (m->type == DEPOT_EXPORT)
		keep_item(&parcel, m);
	else if (m->type == DEPOT_REMOVE)
		remove_item(&disk, k);
	return m->type == DEPOT_CHECK && k->altered && m->item.has_memory ? DEPOT_DAMAGED : SUCCESS;
}

/* It carries the errand out, unless there is a cause to fail it with. */
static inline void depot_answers(struct kept_item *errand, uint32_t cause)
{
	cleanup_fds struct channel_fds image = { .count = 0 };
	static struct kept_item reply;

	cause = cause == SUCCESS ? carry_out(errand) : cause;
	keep_item(&reply, &errand->m);
	remove_item(&errands, errand);
	if (cause == SUCCESS && reply.m.type == DEPOT_OPEN)
		image = (struct channel_fds){ { sealed_new(span_text("image")) }, 1 };
	reply.m.type = cause == SUCCESS ? DEPOT_DONE : DEPOT_FAILED;
	reply.m.cause = cause % SUCCESS;
	strcpy(reply.m.item.problem, cause == SUCCESS ? "" : "the depot's reason");
	depot_says(&reply.m, &image);
}

static inline struct kept_item *next_errand(enum depot_msg_type type)
{
	assert_true(errands.count > 0);
	assert_int_equal(errands.at->m.type, type);
	return errands.at;
}

static inline void depot_does(enum depot_msg_type type)
{
	depot_answers(next_errand(type), SUCCESS);
}

static inline void depot_does_all(void)
{
	while (errands.count > 0)
		depot_answers(errands.at, SUCCESS);
}

static inline void depot_dies(void)
{
	errands.count = 0;
	for (size_t i = disk.count; i-- > 0;)
		if (disk.at[i].m.passing)
			remove_item(&disk, &disk.at[i]);
	link_depot();
	turn();
}

static inline void depot_lists(void)
{
	for (size_t i = 0; i < disk.count; i++)
		depot_says(&(struct depot_msg){ DEPOT_ITEM, .item = disk.at[i].m.item }, NULL);
	depot_says(&(struct depot_msg){ .type = DEPOT_LISTED }, NULL);
}

/* Its depot goes with it, and the next has yet to list. */
static inline void broker_dies(void)
{
	for (uint64_t serial = 1; serial < SERIALS; serial++)
		if (!vmm_lives(serial)) {
			channel_fds_done(&core.records[serial]);
			channel_fds_done(&core.standings[serial]);
		}
	replace_broker();
	link_gateway();
	depot_dies();
}

/* A serial that nobody has a use for any more, with a guest of this id or of a new one. */
static inline uint64_t free_serial(const char *sandbox)
{
	uint64_t serial = 1;

	while (vmm_lives(serial) || core.records[serial].count > 0)
		assert_true(++serial < SERIALS);
	if (core.standings[serial].count > 0)
		end_run(serial);
	channel_fds_done(&core.slots[serial]);
	channel_fds_done(&core.doors[serial]);
	channel_fds_done(&core.wishes[serial]);
	guests[serial] = (struct guest){ .awake = false };
	if (sandbox[0])
		strcpy(guests[serial].id, sandbox);
	else
		sprintf(guests[serial].id, "n%020d", (int)++ids_made);
	return serial;
}

/* Answers the oldest revival: with a slot, whose serial it returns, unless there is a reason. */
static inline uint64_t core_revives(const char *why_not)
{
	struct core_msg m = { CORE_REVIVED, .slot.token = core.revivals->token };
	cleanup_fds struct channel_fds lent = { .count = 0 };

	assert_true(core.revival_count > 0);
	if (!why_not) {
		assert_non_null(on_disk(core.revivals->save));
		assert_true(!core.revivals->sandbox[0] || !slot_of(core.revivals->sandbox));
		m.slot.serial = free_serial(core.revivals->sandbox);
		lent = make_slot(m.slot.serial);
		close(lent.fd[GRANT_FD_AGENT]);
		lent = (struct channel_fds){ { lent.fd[GRANT_FD_LEASE], lent.fd[OFFER_FD_DOOR] },
					     2 };
		strcpy(m.slot.sandbox, guests[m.slot.serial].id);
	}
	strcpy(m.slot.why, why_not ?: "");
	forget_revival(m.slot.token);
	core_says(&m, &lent);
	channel_fds_done(&lent);
	turn();
	return m.slot.serial;
}

/* The depot and core do all that is asked of them. */
static inline void play_out(void)
{
	for (depot_does_all(); core.revival_count > 0; depot_does_all())
		core_revives(NULL);
}

static inline uint64_t ask_with(struct broker_msg *m)
{
	m->id = ++last_id;
	m->peer = caller;
	gateway_says(m);
	turn();
	return last_id;
}

static inline void hang_up(uint64_t id)
{
	gateway_says(&(struct broker_msg){ .type = BROKER_CANCEL, .id = id });
	turn();
}

static inline uint64_t ask_use_of(const char *sandbox, struct sandbox_use use)
{
	strcpy(use.pass.sandbox, sandbox);
	return ask_with(
		&(struct broker_msg){ BROKER_ASK_USE, .use = use, .wish = buf_span(&wish_bytes) });
}

static inline uint64_t use(const char *sandbox, enum sandbox_action action)
{
	return ask_use_of(sandbox, (struct sandbox_use){ action, .life_ms = LIFE_MS });
}

static inline uint64_t ask_storage(const char *sandbox, struct storage_request q)
{
	strcpy(q.sandbox, sandbox);
	return ask_with(&(struct broker_msg){ BROKER_ASK_STORAGE, .storage = q });
}

static inline uint64_t ask_about(const char *sandbox, enum storage_action action, const char *name)
{
	struct storage_request q = { action, .kind = name[0] ? ITEM_CHECKPOINT : ITEM_PAUSED,
				     .life_ms = LIFE_MS };

	strcpy(q.name, name);
	return ask_storage(sandbox, q);
}

static inline void expect_silence(void)
{
	assert_int_equal(hear(), -EAGAIN);
}

static inline void expect_with(enum broker_msg_type type, uint64_t id, size_t fds)
{
	assert_int_equal(hear(), 0);
	if (answer.type == BROKER_REFUSAL)
		fail_msg("refused: %s", answer.refusal.message);
	assert_true(answer.type == type && answer.id == id && granted.count == fds);
}

/* It need not be on record. */
static inline void expect_no(uint64_t id, enum refusal_reason reason, const char *cause)
{
	expect(BROKER_REFUSAL, id);
	assert_contains(answer.refusal.message, cause);
	assert_int_equal(answer.refusal.reason, reason);
}

static inline struct sandbox_record expect_sandbox(uint64_t id)
{
	expect_with(BROKER_SANDBOX, id, 0);
	return answer.sandbox;
}

static inline struct stored expect_stored(uint64_t id)
{
	struct stored stored;

	expect_with(BROKER_STORED, id, 0);
	assert_int_equal(wire_decode(stored_fields, &stored, answer.page.records), 0);
	return stored;
}

/* Plays out a question that was just asked. */
static inline uint64_t played(uint64_t id)
{
	play_out();
	return id;
}

static inline uint64_t ask_create(void)
{
	return ask_with(&(struct broker_msg){ BROKER_ASK_CREATE, .order = order, .mounts = mounts,
					      .wish = buf_span(&wish_bytes),
					      .policy = buf_span(&own_policy) });
}

static inline struct sandbox_record keep_created(uint64_t id)
{
	expect_with(BROKER_SANDBOX, id, 1);
	return expect_sandbox(ask_with(&(struct broker_msg){ BROKER_ASK_KEEP, .create_id = id }));
}

static inline struct sandbox_record create(void)
{
	struct core_msg m = { CORE_OFFER, .slot.serial = free_serial("") };
	struct channel_fds lent = make_slot(m.slot.serial);

	guests[m.slot.serial].awake = true;
	strcpy(m.slot.sandbox, guests[m.slot.serial].id);
	core_says(&m, &lent);
	channel_fds_done(&lent);
	return keep_created(played(ask_create()));
}

static inline struct sandbox_record pause_it(const char *sandbox)
{
	return expect_sandbox(played(ask_about(sandbox, STORAGE_PAUSE, "")));
}

static inline struct sandbox_record create_paused(void)
{
	struct sandbox_record made = create();

	return pause_it(made.id);
}

static inline struct sandbox_record resume(const char *sandbox)
{
	return expect_sandbox(played(use(sandbox, USE_CONNECT)));
}

static inline struct stored checkpoint(const char *sandbox, const char *name)
{
	return expect_stored(played(ask_about(sandbox, STORAGE_CHECKPOINT, name)));
}

static inline uint64_t ask_for_forks(const char *sandbox)
{
	return ask_storage(sandbox,
			   (struct storage_request){ STORAGE_CHECKPOINT, .passing = true });
}

static inline uint64_t ask_volume(void)
{
	return ask_storage("", (struct storage_request){ STORAGE_MAKE_VOLUME, .name = "data",
							 .size_bytes = VOLUME_BYTES_MIN });
}

/* The creates that follow have it. */
static inline void mount_new_volume(enum volume_mode mode)
{
	expect_stored(played(ask_volume()));
	mounts = (struct volume_mounts){ 1, { { "data", "/data", mode, "", 0 } } };
}

/* As the broker tells it, once that is seen to be so. */
static inline void assert_state(const char *sandbox, const char *state)
{
	use(sandbox, USE_INFO);
	assert_int_equal(hear(), 0);
	if (answer.type == BROKER_REFUSAL)
		assert_int_equal(answer.refusal.reason, REFUSED_NO_SANDBOX);
	assert_string_equal(answer.type == BROKER_REFUSAL ? "gone" :
			    answer.sandbox.paused	  ? "paused" :
							    "running",
			    state);
	assert_int_equal(slot_of(sandbox) && guests[slot_of(sandbox)].awake, state[0] == 'r');
	assert_int_equal(slot_of(sandbox) != 0, state[0] == 'r');
	assert_int_equal(paused_on_disk(sandbox) != NULL, state[0] == 'p');
}

static inline void assert_recorded(const char *action, const char *outcome)
{
	assert_string_equal(logbook_last("action"), action);
	assert_string_equal(logbook_last("outcome"), outcome);
}

static inline void send_sealed(enum core_msg_type type, wire_fn *fields, const void *contents)
{
	cleanup_buf struct buf bytes = BUF_INIT(MIB);

	assert_int_equal(wire_encode(fields, contents, &bytes), 0);

	cleanup_fds struct channel_fds fds = { { sealed_new(buf_span(&bytes)) }, 1 };

	core_says(&(struct core_msg){ .type = type }, &fds);
	turn();
}

static inline void set_ceiling(const char *rule)
{
	const struct egress_ceiling ceiling = { span_of(rule, strlen(rule) + 1),
						.limits = { 100, 200, 0, 0 } };

	send_sealed(CORE_CEILING, egress_ceiling_fields, &ceiling);
}

/* For the creates and uses that follow. */
static inline void wish_for(const struct egress_wish *wish)
{
	wish_bytes.len = 0;
	assert_int_equal(wire_encode(egress_wish_fields, wish, &wish_bytes), 0);
}

static inline void allow(const char *rule)
{
	wish_for(&(struct egress_wish){ .allow = span_of(rule, strlen(rule) + 1) });
}

/* It lasts until the next answer. */
static inline const struct egress_wish *network_of(const char *sandbox)
{
	static struct egress_view view;

	expect_sandbox(use(sandbox, USE_NETWORK));
	assert_int_equal(wire_decode(egress_view_fields, &view, answer.view), 0);
	return &view.wish;
}

static inline int start_scene(void **state)
{
	disk.count = errands.count = mounts.count = wish_bytes.len = own_policy.len = 0;
	order = (struct sandbox_order){ .life_ms = LIFE_MS, .metadata = span_of("k\0v", 4) };
	if (start(state) < 0)
		return -1;
	caller.not_after_s = UINT32_MAX;
	strcpy(core.node.name, "here");
	core.node.pool_bytes = 4 * GIB;
	core.node.state = (struct state_status){ .disks = 1, .bytes = 8 * GIB, .free_bytes = GIB };
	core.node.templates[BASE].cpus = 1;
	core.node.templates[BASE].disk_bytes = SANDBOX_DISK_MIN;
	send_status(0);
	set_ceiling("*.test");
	return 0;
}

/* No test may leave work undone, or an answer unread. */
static inline int stop_scene(void **state)
{
	bool at_rest = broker.changes.count + broker.later.count + errands.count == 0 &&
		       core.revival_count == 0 && hear() == -EAGAIN;

	return stop(state) ?: !at_rest;
}
