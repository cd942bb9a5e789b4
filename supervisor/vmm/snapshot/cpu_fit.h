/* Whether a vCPU that was saved, perhaps on another machine or by an attacker, can go on here. */
#pragma once

#include "supervisor/vmm/machine/cpuid.h"
#include "supervisor/vmm/machine/msr.h"

/* offered is what a guest that booted here would be shown. Returns 0, or -EINVAL with what is amiss. */
int cpuid_fit(const struct cpuid *saved, struct cpuid *offered, struct error *err);

/* The same for registers. Those that are not among the chosen are dropped, if they hold nothing. */
int msrs_fit(struct msrs *saved, const struct msrs *chosen, struct error *err);
