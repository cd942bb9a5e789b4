#include "supervisor/vmm/snapshot/save.h"

#include "lib/file.h"
#include "supervisor/vmm/snapshot/cpu_fit.h"
#include "supervisor/vmm/snapshot/diff.h"

#define SENT_RUNS 256

static int pass_files(const struct saver *saver, const struct machine *m, bool with_memory,
		      struct delivery *to, struct error *err)
{
	int r = delivery_pass(to, SAVE_DISK, m->disk.fd, err) ?:
			delivery_pass(to, SAVE_ROOT, saver->root, err);

	if (r == 0 && with_memory && saver->base >= 0)
		r = delivery_pass(to, SAVE_BASE, saver->base_original ?: saver->base, err);
	for (int bay = 0; r == 0 && bay < BAYS; bay++)
		if (bay_shared_fd(&m->bays[bay]) >= 0)
			r = delivery_pass(to, SAVE_BAY + bay, bay_shared_fd(&m->bays[bay]), err);
	return r;
}

/* Serving the devices writes to memory, so that is looked at last. */
static int capture(const struct saver *saver, struct machine *m, uint64_t clock_ns,
		   struct save_state *s, struct error *err)
{
	int r = snapshot_capture(m, clock_ns, &saver->chosen, &s->machine, err);

	if (r < 0)
		return r;
	s->version = SAVE_VERSION;
	s->agent_version = saver->agent_version;
	s->device_count = DEVICES;
	s->machine.extents = m->mem.base;
	streams_save(&m->vsock.streams, &s->streams);
	return diff_find(&m->mem, saver->pagemap, saver->base, &s->changed, err);
}

static int send_state(const struct save_state *s, struct delivery *to, struct error *err)
{
	cleanup_buf struct buf file = BUF_INIT(save_state_max(s->machine.memory_bytes));
	int r = wire_encode(save_state_fields, s, &file);

	if (r < 0)
		return fail(err, r, "put the guest's state together: %s", strerror(-r));

	struct iovec whole = { file.data, file.len };

	return delivery_begin(to, SAVE_STATE, file.len, err) ?:
		       delivery_write(to, (struct iov){ &whole, 1, file.len }, err);
}

static int send_pages(const struct memory *mem, const struct pages *changed, struct delivery *to,
		      struct error *err)
{
	struct iovec pieces[SENT_RUNS];
	struct iov unsent = { .at = pieces };
	struct extent run;
	int r = delivery_begin(to, SAVE_MEMORY, pages_bytes(changed), err);

	for (uint64_t place = 0; r == 0 && pages_next(changed, &place, &run);) {
		pieces[unsent.count++] = (struct iovec){ mem->host + run.offset, run.bytes };
		unsent.bytes += run.bytes;
		if (unsent.count == SENT_RUNS) {
			r = delivery_write(to, unsent, err);
			unsent = (struct iov){ .at = pieces };
		}
	}
	return r ?: delivery_write(to, unsent, err);
}

static int send_all(const struct saver *saver, struct machine *m, uint64_t clock_ns,
		    struct delivery *to, struct error *err)
{
	cleanup_save_state struct save_state *s = save_state_new();
	int r;

	if (!s)
		return fail(err, -ENOMEM, "no memory to save the guest");
	if (saver->pagemap < 0)
		return fail(err, -ENOTSUP, "its vmm cannot tell which pages have changed");
	/* The disk goes after the capture, which may still serve a request of the guest's. */
	if ((r = capture(saver, m, clock_ns, s, err)) < 0 ||
	    (r = pass_files(saver, m, true, to, err)) < 0 || (r = send_state(s, to, err)) < 0)
		return r;
	return send_pages(&m->mem, &s->changed, to, err);
}

int save_send(const struct saver *saver, struct machine *m, uint64_t clock_ns, bool with_memory,
	      struct delivery *to, struct error *err)
{
	int r = with_memory ? send_all(saver, m, clock_ns, to, err) :
			      pass_files(saver, m, false, to, err);

	return r ?: delivery_conclude(to, err);
}

static int load(int fd, const struct machine *m, struct save_state *s, struct error *err)
{
	cleanup_buf struct buf file = BUF_INIT(save_state_max(m->mem.bytes));
	int r = read_all(fd, &file);

	if (r < 0)
		return fail(err, r, "read the saved state: %s", strerror(-r));
	return save_state_parse(s, buf_span(&file), err) ?:
							   snapshot_check_size(m, &s->machine, err);
}

static int fit_cpus(const struct saver *saver, const struct machine *m, struct snapshot *s,
		    struct error *err)
{
	struct cpuid offered = { .count = CPUID_ENTRIES_MAX };
	int r = kvm_call(m->kvm, KVM_GET_SUPPORTED_CPUID, &offered, err);

	if (r < 0)
		return r;
	/* Only topology differs between vCPUs, and a leaf that finds no room holds no feature. */
	cpuid_restore_cx16(&offered);
	cpuid_tailor(&offered, 0, m->cpus);
	for (uint32_t i = 0; r == 0 && i < m->cpus; i++) {
		/* An earlier release may have shown these, but no guest's kernel could use them. */
		cpuid_withhold(&s->cpus[i].cpuid);
		r = cpuid_fit(&s->cpus[i].cpuid, &offered, err) ?:
			    msrs_fit(&s->cpus[i].msrs, &saver->chosen, err);
	}
	return r;
}

int save_resume(struct saver *saver, struct machine *m, uint64_t *clock_ns, int state_fd,
		int memory_fd, struct error *err)
{
	cleanup_save_state struct save_state *s = save_state_new();
	int r = s ? load(state_fd, m, s, err) : fail(err, -ENOMEM, "no memory to resume the guest");

	if (!s || r < 0)
		return r;
	if (streams_restore(&m->vsock.streams, &s->streams) < 0)
		return fail(err, -EBADMSG, "its saved state has a bad stream");
	if (s->machine.extents.count == 0)
		saver->base = -1;
	else if (saver->base < 0)
		return fail(err, -EBADMSG, "its save lacks the template's memory");

	/* KVM reads some of the guest's memory as its registers are set, so that comes between. */
	r = fit_cpus(saver, m, &s->machine, err);
	if (r == 0 && saver->base >= 0)
		r = memory_restore(&m->mem, saver->base, &s->machine.extents, err);
	if (r == 0)
		r = diff_apply(&m->mem, memory_fd, &s->changed, err);
	if (r == 0)
		r = snapshot_apply(m, &s->machine, err);
	if (r == -EINVAL)
		return fail(err, r, PROBLEM_OTHER_CPU ": %s", err->text);
	saver->agent_version = s->agent_version;
	*clock_ns = s->machine.clock_ns;
	return r;
}
