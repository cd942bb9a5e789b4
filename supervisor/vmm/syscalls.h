/* The system calls of the vmm's main thread. A vCPU thread's are in vcpus.c. */
#pragma once

#include <stdbool.h>

#include "lib/error.h"

/* To be called before the guest's first instruction. */
int syscalls_confine(bool baking, struct error *err);
