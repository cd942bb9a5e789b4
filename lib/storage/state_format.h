/*
 * The formats of a node's state that this release opens. image/make-update reads these two lines.
 *
 * STATE_FORMAT rises whenever a release can store, on the state or the identity partition, something
 * that the release before it cannot open. While a system is on trial it must store nothing of that
 * kind: init/disks/format.h migrates the state afterwards.
 */
#pragma once

#define STATE_FORMAT_OLDEST 1
#define STATE_FORMAT 1
