/*
 * The guest's nftables. In the words of nft(8):
 *
 *   table inet kiln
 *     chain screen
 *       meta mark REFUSED_MARK  reject with tcp reset
 *       tcp dport 53 accept;  udp dport 53 accept
 *       tcp flags & (syn | ack) == syn  queue to SYN_QUEUE
 *       meta l4proto tcp  accept
 *       reject with icmpx admin-prohibited
 *     chain own: filter hook output priority raw
 *       oif lo  th sport REDIRECT_PORT  accept      our answers, which have to be turned back
 *       oif lo  notrack accept                      the guest's own traffic
 *       oif eth0  goto screen
 *     chain turn_own: nat hook output priority dstnat
 *       oif eth0  redirect to :REDIRECT_PORT
 *     chain passing: filter hook prerouting priority raw
 *       PASSING_OUT  goto screen
 *     chain turn_passing: nat hook prerouting priority dstnat
 *       PASSING_OUT  dnat to eth0's address:REDIRECT_PORT
 *
 * PASSING_OUT is `fib daddr oif eth0  meta pkttype host  fib saddr oif != eth0`: what a container sends
 * to the outside. It is turned before it is routed, so no rule or policy for forwarding sees it.
 */
#pragma once

#include "lib/error.h"

/* Ours on loopback and eth0, for TCP and UDP. No service has it, and only root could want it. */
#define REDIRECT_PORT 4
#define DNS_PORT 53
#define SYN_QUEUE 0x6b69
#define REFUSED_MARK 0x6b696c6e

/* For the interface with that index. */
int nftables_install(int index, struct error *err);
