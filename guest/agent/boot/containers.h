/* What container engines and FUSE expect of a machine, and elsewhere get from systemd and udev. */
#pragma once

#include "lib/error.h"

/* Follows root_set_up() and cgroups_set_up(). */
int containers_prepare(struct error *err);
