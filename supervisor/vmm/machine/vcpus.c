#include "supervisor/vmm/machine/vcpus.h"

#include <signal.h>
#include <sys/eventfd.h>

#include "lib/linux/confine.h"

#define KICK_SIGNAL SIGUSR1

static const struct syscall_rule vcpu_syscalls[] = {
	ALLOW_IOCTL(KVM_RUN),
	ALLOW_IOCTL(KVM_KVMCLOCK_CTRL),
	ALLOW_IOCTL(KVM_IRQ_LINE), /* the serial port's, and a broken device's */
	ALLOW(futex),
	ALLOW(rt_sigreturn), /* from a kick */
	ALLOW(write),	     /* eventfds */
	ALLOW(madvise),	     /* these two to free what the filter was built with */
	ALLOW(munmap),
};

/* Its only effect is to make KVM_RUN return. */
static void on_kick(int signal)
{
	(void)signal;
}

/* Waits out a pause. A vCPU that has ended stays here. */
static void park(struct vcpu *cpu, const char *end_reason, int end_detail)
{
	struct vcpus *v = cpu->all;

	pthread_mutex_lock(&v->lock);
	if (end_reason && !v->end_reason) {
		v->end_reason = end_reason;
		v->end_detail = end_detail;
		eventfd_write(v->ended_fd, 1);
	}
	v->parked++;
	pthread_cond_broadcast(&v->changed);
	while (v->paused || end_reason)
		pthread_cond_wait(&v->changed, &v->lock);
	v->parked--;
	pthread_mutex_unlock(&v->lock);
	/* Keeps the guest's watchdogs quiet. It fails, harmlessly, until kvm-clock is in use. */
	ioctl(cpu->fd, KVM_KVMCLOCK_CTRL, 0);
}

static void handle_exit(struct vcpu *cpu)
{
	struct kvm_run *run = cpu->run;

	switch (run->exit_reason) {
	case KVM_EXIT_IO:
		machine_port_io(cpu->all->machine, run);
		break;
	case KVM_EXIT_MMIO:
		machine_mmio(cpu->all->machine, run);
		if (machine_has_shut_down(cpu->all->machine))
			park(cpu, "the guest halted, powered off or rebooted", 0);
		break;
	case KVM_EXIT_SHUTDOWN:
		park(cpu, "the guest rebooted or crashed", 0);
		break;
	default:
		park(cpu, "KVM stopped the guest with exit reason", (int)run->exit_reason);
		break;
	}
}

static void *vcpu_thread(void *argument)
{
	struct vcpu *cpu = argument;
	struct error err;
	int r = confine_syscalls(vcpu_syscalls, ARRAY_LEN(vcpu_syscalls), &err);

	park(cpu, r < 0 ? "a vCPU thread could not confine itself: error" : NULL, -r);
	/*
	 * A pause is noticed only through EINTR. By then KVM has finished any port or MMIO access
	 * that the last exit began, which its registers would not show.
	 */
	for (;;) {
		if (ioctl(cpu->fd, KVM_RUN, 0) == 0)
			handle_exit(cpu);
		else if (errno == EINTR)
			park(cpu, NULL, 0);
		else if (errno == EFAULT)
			park(cpu, UNREADABLE_PAGE, 0);
		else if (errno != EAGAIN)
			park(cpu, "KVM_RUN failed with error", errno);
	}
	return NULL;
}

static void await_parked(struct vcpus *v, uint32_t count)
{
	pthread_mutex_lock(&v->lock);
	while (v->parked < count)
		pthread_cond_wait(&v->changed, &v->lock);
	pthread_mutex_unlock(&v->lock);
}

static int start_thread(struct vcpus *v, uint32_t index, size_t run_bytes, struct error *err)
{
	struct vcpu *cpu = &v->each[index];

	cpu->all = v;
	cpu->fd = v->machine->vcpu_fds[index];
	cpu->run = mmap(NULL, run_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, cpu->fd, 0);
	if (cpu->run == MAP_FAILED)
		return fail(err, -errno, "map a vCPU: %m");

	int r = pthread_create(&cpu->thread, NULL, vcpu_thread, cpu);

	if (r)
		return fail(err, -r, "start a vCPU thread: %s", strerror(r));
	/* One at a time, because libseccomp keeps unlocked state of its own. */
	await_parked(v, index + 1);
	return vcpus_end_reason(v, err);
}

int vcpus_init(struct vcpus *v, struct machine *m, uint64_t clock_ns, struct error *err)
{
	const struct sigaction kick = { .sa_handler = on_kick };

	*v = (struct vcpus){
		.machine = m,
		.ended_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.paused = true,
		.paused_clock_ns = clock_ns,
	};
	if (v->ended_fd < 0 || sigaction(KICK_SIGNAL, &kick, NULL) < 0)
		return fail(err, -errno, "prepare for vCPU threads: %m");

	int run_bytes = kvm_call(m->kvm, KVM_GET_VCPU_MMAP_SIZE, 0, err);
	int r = run_bytes;

	for (uint32_t i = 0; r >= 0 && i < m->cpus; i++)
		r = start_thread(v, i, run_bytes, err);
	return r;
}

static void set_paused(struct vcpus *v, bool paused)
{
	pthread_mutex_lock(&v->lock);
	v->paused = paused;
	for (uint32_t i = 0; i < v->machine->cpus; i++)
		__atomic_store_n(&v->each[i].run->immediate_exit, paused, __ATOMIC_SEQ_CST);
	pthread_mutex_unlock(&v->lock);
}

int vcpus_pause(struct vcpus *v, struct error *err)
{
	struct kvm_clock_data clock = { 0 };

	/* The flag catches a thread on its way into KVM_RUN, and the signal one that is inside. */
	set_paused(v, true);
	for (uint32_t i = 0; i < v->machine->cpus; i++)
		pthread_kill(v->each[i].thread, KICK_SIGNAL);
	await_parked(v, v->machine->cpus);

	int r = kvm_call(v->machine->vm, KVM_GET_CLOCK, &clock, err);

	v->paused_clock_ns = clock.clock;
	return r < 0 ? r : vcpus_end_reason(v, err);
}

int vcpus_resume(struct vcpus *v, struct error *err)
{
	struct kvm_clock_data clock = { .clock = v->paused_clock_ns };
	int r = kvm_call(v->machine->vm, KVM_SET_CLOCK, &clock, err);

	if (r < 0)
		return r;
	set_paused(v, false);
	pthread_cond_broadcast(&v->changed);
	return 0;
}

int vcpus_end_reason(struct vcpus *v, struct error *err)
{
	int r = 0;

	pthread_mutex_lock(&v->lock);
	if (v->end_reason && v->end_detail)
		r = fail(err, -EIO, "%s %d", v->end_reason, v->end_detail);
	else if (v->end_reason)
		r = fail(err, -ESHUTDOWN, "%s", v->end_reason);
	pthread_mutex_unlock(&v->lock);
	return r;
}
