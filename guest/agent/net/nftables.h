/*
 * The guest's nftables. In the words of nft(8):
 *
 *   table inet kiln
 *     chain screen: filter hook output priority raw
 *       oif != eth0  th sport REDIRECT_PORT  accept      our answers, which have to be turned back
 *       oif != eth0  notrack accept                      the guest's own traffic
 *       meta mark REFUSED_MARK  reject with tcp reset
 *       tcp dport 53 accept;  udp dport 53 accept
 *       tcp flags & (syn | ack) == syn  queue to SYN_QUEUE
 *       meta l4proto tcp  accept
 *       reject with icmpx admin-prohibited
 *     chain turn: nat hook output priority dstnat
 *       oif eth0  redirect to :REDIRECT_PORT
 */
#pragma once

#include "lib/error.h"

/* Ours on 127.0.0.1 and ::1, for TCP and UDP. No service has it, and only root could want it. */
#define REDIRECT_PORT 4
#define DNS_PORT 53
#define SYN_QUEUE 0x6b69
#define REFUSED_MARK 0x6b696c6e

/* For the interface with that index. */
int nftables_install(int index, struct error *err);
