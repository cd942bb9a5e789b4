#include "supervisor/vmm/device/virtq.h"

#define load_once(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define load_acquire(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define store_release(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define full_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)

static void *ring_at(const struct memory *mem, uint64_t gpa, uint64_t align, uint64_t len)
{
	return gpa % align == 0 ? memory_at(mem, gpa, len) : NULL;
}

int virtq_start(struct virtq *q, const struct memory *mem, bool event_idx)
{
	struct virtq_state *s = &q->state;
	uint64_t size = s->size;

	s->ready = false;
	if (size == 0 || size > VIRTQ_SIZE_MAX || (size & (size - 1)))
		return -EBADMSG;
	/* Each ring is flags, an index, its entries and an event index. */
	q->desc = ring_at(mem, s->desc_gpa, VRING_DESC_ALIGN_SIZE, size * sizeof(*q->desc));
	q->avail = ring_at(mem, s->avail_gpa, VRING_AVAIL_ALIGN_SIZE, 6 + size * 2);
	q->used = ring_at(mem, s->used_gpa, VRING_USED_ALIGN_SIZE, 6 + size * 8);
	if (!q->desc || !q->avail || !q->used)
		return -EBADMSG;
	q->avail_event = (uint16_t *)q->used + 2 + size * 4;
	q->mem = mem;
	q->event_idx = event_idx;
	q->announced_used = s->next_used;
	s->ready = true;
	return 0;
}

static uint16_t waiting(struct virtq *q)
{
	return load_acquire(q->avail->idx) - q->state.next_avail;
}

static int left_in_turn(const struct virtq *q)
{
	return VIRTQ_TURN_MAX - (uint16_t)(q->state.next_used - q->announced_used);
}

bool virtq_turn_is_over(const struct virtq *q)
{
	return q->state.ready && left_in_turn(q) <= 0;
}

static int read_chain(struct virtq *q, struct chain *chain)
{
	uint16_t index = chain->head;
	bool writing = false;
	int count = 0;

	chain->readable = chain->writable = (struct iov){ .at = chain->pieces };
	/* A chain longer than the table has a loop. */
	for (uint32_t steps = 0; steps < q->state.size && index < q->state.size; steps++) {
		struct vring_desc *desc = &q->desc[index];
		uint16_t flags = load_once(desc->flags);
		uint32_t len = load_once(desc->len);
		void *host = memory_at(q->mem, load_once(desc->addr), len);

		if (!host || (flags & VRING_DESC_F_INDIRECT))
			return -EBADMSG;
		if (writing && !(flags & VRING_DESC_F_WRITE))
			return -EBADMSG;
		writing = flags & VRING_DESC_F_WRITE;

		struct iov *side = writing ? &chain->writable : &chain->readable;

		chain->pieces[count++] = (struct iovec){ .iov_base = host, .iov_len = len };
		side->count++;
		side->bytes += len;
		if (side->bytes > UINT32_MAX)
			return -EBADMSG;
		if (!(flags & VRING_DESC_F_NEXT)) {
			chain->writable.at += chain->readable.count;
			return 1;
		}
		index = load_once(desc->next);
	}
	return -EBADMSG;
}

int virtq_peek_ahead(struct virtq *q, uint16_t ahead, struct chain *chain)
{
	struct virtq_state *s = &q->state;

	if (!s->ready || ahead >= left_in_turn(q))
		return 0;

	uint16_t count = waiting(q);

	if (count == 0 && q->event_idx) {
		/* Ask to be notified, then look again: the guest may have just missed the request. */
		store_release(*q->avail_event, s->next_avail);
		full_fence();
		count = waiting(q);
	}
	if (count <= ahead)
		return 0;
	if (count > s->size)
		return -EBADMSG;
	chain->head = load_once(q->avail->ring[(s->next_avail + ahead) % s->size]);
	return read_chain(q, chain);
}

int virtq_peek(struct virtq *q, struct chain *chain)
{
	return virtq_peek_ahead(q, 0, chain);
}

void virtq_complete(struct virtq *q, const struct chain *chain, uint32_t written)
{
	struct virtq_state *s = &q->state;

	q->used->ring[s->next_used % s->size] = (struct vring_used_elem){ .id = chain->head,
									  .len = written };
	s->next_avail++;
	s->next_used++;
	store_release(q->used->idx, s->next_used);
}

bool virtq_wants_interrupt(struct virtq *q)
{
	uint16_t before = q->announced_used, now = q->state.next_used;

	if (!q->state.ready || before == now)
		return false;
	q->announced_used = now;
	/* The guest must see used.idx before we read whether it is going to sleep. */
	full_fence();
	if (q->event_idx)
		return vring_need_event(load_once(q->avail->ring[q->state.size]), now, before);
	return !(load_once(q->avail->flags) & VRING_AVAIL_F_NO_INTERRUPT);
}

void virtq_state_fields(struct wire *w, struct virtq_state *state)
{
	wire_u32(w, &state->size);
	wire_u64(w, &state->desc_gpa);
	wire_u64(w, &state->avail_gpa);
	wire_u64(w, &state->used_gpa);
	wire_bool(w, &state->ready);
	wire_u16(w, &state->next_avail);
	wire_u16(w, &state->next_used);
}
