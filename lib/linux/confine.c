#include "lib/linux/confine.h"

#include <errno.h>
#include <seccomp.h>
#include <string.h>

static int add_rule(scmp_filter_ctx filter, const struct syscall_rule *rule)
{
	const struct scmp_arg_cmp compares[] = {
		{ rule->argument, SCMP_CMP_MASKED_EQ, rule->mask, rule->value },
		{ rule->argument + 1, SCMP_CMP_MASKED_EQ, UINT32_MAX, rule->next_value },
	};

	return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, rule->number,
				      (rule->mask != 0) + (rule->next_value != 0), compares);
}

static int confine(const struct syscall_rule *rules, size_t count, bool all_threads,
		   struct error *err)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);

	if (!filter)
		return fail(err, -ENOMEM, "make a seccomp filter: the kernel or memory is lacking");

	int r = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);

	if (r == 0 && all_threads)
		r = seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = add_rule(filter, &rules[i]);
	if (r == 0)
		r = seccomp_load(filter);
	seccomp_release(filter);
	return r < 0 ? fail(err, r, "load the seccomp filter: %s", strerror(-r)) : 0;
}

int confine_syscalls(const struct syscall_rule *rules, size_t count, struct error *err)
{
	return confine(rules, count, false, err);
}

int confine_all_threads(const struct syscall_rule *rules, size_t count, struct error *err)
{
	return confine(rules, count, true, err);
}
