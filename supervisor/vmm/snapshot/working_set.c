#include "supervisor/vmm/snapshot/working_set.h"

#include <linux/mman.h>
#include <sys/mman.h>

#include "lib/file.h"
#include "supervisor/vmm/machine/kvm.h"

#define MAGIC 0x7465736b726f776b /* "kworkset" */

void working_set_done(struct working_set *set)
{
	pages_done(&set->written);
	pages_done(&set->touched);
	pages_done(&set->root);
}

void working_set_fields(struct wire *w, void *message)
{
	struct working_set *set = message;
	uint64_t magic = MAGIC;

	wire_u64(w, &magic);
	wire_check(w, magic == MAGIC);
	pages_fields(w, &set->written, set->ram_bytes);
	pages_fields(w, &set->touched, set->ram_bytes);
	pages_fields(w, &set->root, set->root_bytes);
}

int working_set_append(const struct working_set *set, int fd)
{
	cleanup_buf struct buf bytes = BUF_INIT(WORKING_SET_FILE_MAX);

	return wire_encode(working_set_fields, set, &bytes) ?: write_all(fd, bytes.data, bytes.len);
}

int working_set_read(struct working_set *set, const struct memory *mem, int fd)
{
	cleanup_buf struct buf bytes = BUF_INIT(WORKING_SET_FILE_MAX);
	off_t start = (off_t)extents_bytes(&mem->base), len = lseek(fd, 0, SEEK_END) - start;
	int r = len > 0 ? buf_reserve(&bytes, len) : -ENOENT;

	if (r == 0)
		r = pread_all(fd, bytes.data, len, start);
	return r ?: wire_decode(working_set_fields, set, span_of(bytes.data, len));
}

/* Gives the next run, while the set's allowance lasts. */
static bool next_run(const struct pages *set, uint64_t *place, uint64_t *spent, struct extent *run)
{
	if (*spent >= WORKING_SET_BYTES_MAX || !pages_next(set, place, run))
		return false;
	run->bytes = MIN(run->bytes, WORKING_SET_BYTES_MAX - *spent);
	*spent += run->bytes;
	return true;
}

/* KVM does as much as it can, and leaves the rest in the request. */
static bool map_run(int vcpu, uint64_t gpa, uint64_t bytes)
{
	struct kvm_pre_fault_memory rest = { .gpa = gpa, .size = bytes };

	while (rest.size > 0)
		if (ioctl(vcpu, (int)KVM_PRE_FAULT_MEMORY, &rest) < 0)
			return false;
	return true;
}

static bool map_ram_run(int vcpu, struct extent run)
{
	uint64_t low = run.offset < LOW_RAM_MAX ? MIN(run.bytes, LOW_RAM_MAX - run.offset) : 0;

	return map_run(vcpu, run.offset, low) &&
	       map_run(vcpu, HIGH_RAM_GPA + run.offset + low - LOW_RAM_MAX, run.bytes - low);
}

void working_set_map(struct machine *m, int fd)
{
	cleanup_working_set struct working_set set = WORKING_SET_INIT(m);
	bool sound = working_set_read(&set, &m->mem, fd) == 0;
	struct extent run;

	/* KVM maps ahead as for a read, so a page is writable only if it has been copied already. */
	for (uint64_t at = 0, spent = 0; sound && next_run(&set.written, &at, &spent, &run);)
		sound = madvise(m->mem.host + run.offset, run.bytes, MADV_POPULATE_WRITE) == 0;
	for (uint64_t at = 0, spent = 0; sound && next_run(&set.touched, &at, &spent, &run);)
		sound = map_ram_run(m->vcpu_fds[0], run);
	for (uint64_t at = 0, spent = 0; sound && next_run(&set.root, &at, &spent, &run);)
		sound = map_run(m->vcpu_fds[0], m->root_gpa + run.offset, run.bytes);
}
