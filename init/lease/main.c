/*
 * kiln-lease: the hook of udhcpc, udhcpc6 and ntpd, with the event as its argument and the terms in
 * the environment. It changes nothing: it tells kiln-net, whose channel is its standard output. It
 * runs under its client's seccomp filter.
 */
#include "init/lease/terms.h"
#include "lib/log.h"
#include "lib/msg/channel.h"

int main(int argc, char **argv)
{
	struct lease_msg m;

	if (argc != 2) {
		log_line("kiln-lease is for kiln-net's clients to run");
		return 2;
	}
	return terms_read(argv[1], environ, &m) &&
	       channel_send(STDOUT_FILENO, lease_msg_fields, &m, NULL) < 0;
}
