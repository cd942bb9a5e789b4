#include "supervisor/vmm/snapshot/bake.h"

#include <sys/mman.h>

#include "supervisor/vmm/snapshot/pagemap.h"
#include "supervisor/vmm/snapshot/snapshot.h"
#include "supervisor/vmm/snapshot/working_set.h"
#include "supervisor/vmm/vmm.h"

static int save(struct vmm *v, struct error *err)
{
	struct machine *m = &v->machine;

	return machine_stop_log(m, &v->bake.touched, err) ?:
		       snapshot_save(m, v->vcpus.paused_clock_ns, VMM_FD_STATE, VMM_FD_MEMORY, err);
}

/* The disk is part of the bake, so from here on it must not change. */
static int start_trial(struct machine *m, struct error *err)
{
	m->disk.forgetful = true;
	if (madvise(m->mem.host, m->mem.bytes, MADV_DONTNEED) < 0 ||
	    madvise(m->root_host, m->root_bytes, MADV_DONTNEED) < 0)
		return fail(err, -errno, "unmap the guest's pages: %m");
	return memory_restore(&m->mem, VMM_FD_MEMORY, &m->mem.base, err);
}

static uint64_t mask_at(const struct pages *set, uint32_t *at, uint32_t index)
{
	while (*at < set->count && set->groups[*at].index < index)
		++*at;
	return *at < set->count && set->groups[*at].index == index ? set->groups[*at].mask : 0;
}

/*
 * Neither rehearsal alone tells what is read. The first also has what is done only once. In the second
 * each read maps its neighbours too.
 */
static int record(struct vmm *v)
{
	struct machine *m = &v->machine;
	cleanup_working_set struct working_set set = WORKING_SET_INIT(m);
	cleanup_pages struct pages mapped = { 0 };
	int pagemap = v->saver.pagemap;
	int r = pagemap_written(pagemap, m->mem.host, m->mem.bytes, &set.written)   ?:
			pagemap_mapped(pagemap, m->mem.host, m->mem.bytes, &mapped) ?:
			pagemap_mapped(pagemap, m->root_host, m->root_bytes, &set.root);

	for (uint32_t i = 0, first = 0, written = 0; r == 0 && i < mapped.count; i++) {
		struct page_group group = mapped.groups[i];

		group.mask &= mask_at(&v->bake.touched, &first, group.index) |
			      mask_at(&set.written, &written, group.index);
		r = pages_add_group(&set.touched, group);
	}
	return r ?: working_set_append(&set, VMM_FD_MEMORY);
}

int bake_advance(struct vmm *v, struct error *err)
{
	int r;

	if (v->bake.stage == BAKE_TRYING) {
		r = record(v);
		return r < 0 ? fail(err, r, "record the working set: %s", strerror(-r)) : 1;
	}
	if (v->bake.stage == BAKE_PREPARING)
		r = machine_start_log(&v->machine, err);
	else
		r = save(v, err) ?: start_trial(&v->machine, err);
	if (r < 0)
		return r;
	v->bake.stage++;
	warmup_init_rehearsal(&v->warmup, &v->start);
	return 0;
}
