/*
 * For a sandbox. Calls egress until that is refused, fills every call, and prints how many it has.
 * After a line of input it hangs up, and then calls and hangs up as often as its argument says.
 */
#include <stdio.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "lib/egress/relay_msg.h"

static int call(void)
{
	const struct sockaddr_vm egress = { .svm_family = AF_VSOCK,
					    .svm_port = EGRESS_PORT,
					    .svm_cid = VMADDR_CID_HOST };
	cleanup_close int fd = socket(AF_VSOCK, SOCK_STREAM, 0);

	if (fd < 0 || connect(fd, (const struct sockaddr *)&egress, sizeof(egress)) < 0)
		return -1;
	return take_fd(&fd);
}

int main(int argc, char **argv)
{
	static const char bytes[4 * KIB];
	int held[2 * RELAY_STREAMS_MAX];
	size_t count = 0;

	if (argc != 2)
		return EXIT_FAILURE;
	while (count < ARRAY_LEN(held) && (held[count] = call()) >= 0)
		count++;
	for (int round = 0; round < 4; round++)
		for (size_t i = 0; i < count; i++)
			send(held[i], bytes, sizeof(bytes), MSG_DONTWAIT | MSG_NOSIGNAL);
	printf("%zu\n", count);
	fflush(stdout);
	getchar();
	while (count > 0)
		close_fd(&held[--count]);
	for (unsigned long left = strtoul(argv[1], NULL, 10); left > 0; left--)
		close_fd(&(int){ call() });
	puts("done");
	return EXIT_SUCCESS;
}
