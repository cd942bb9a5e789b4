/*
 * Where the agent's code can act on any request and harm nothing. Its root is a small tmpfs that is
 * mounted nowhere, and its network a loopback of its own. A filter of system calls lets it make no
 * process and run no program; signals, mounts, owners and the clock only seem to obey.
 * Whatever cannot be set up ends the program.
 */
#pragma once

/* For a process with one thread, whose own paths stay as they are. Returns the tmpfs's top. */
int jail_make(void);
/* Binds the calling thread for good, with those that it starts. root is a directory of that tmpfs. */
void jail_enter(int root);
