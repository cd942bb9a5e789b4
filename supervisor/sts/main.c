/*
 * kiln-sts: assumes one role for one sandbox, as lib/aws/role_msg.h lays out, and exits. It reaches
 * only the hosts that the configuration names, and reads nothing that a guest wrote. Its root holds
 * the node's resolv.conf. With an argument it is a herald instead: see herald.h.
 */
#include "lib/linux/sealed.h"
#include "lib/msg/channel.h"
#include "lib/text/json_bytes.h"
#include "supervisor/sts/assume.h"
#include "supervisor/sts/herald.h"
#include "supervisor/sts/syscalls.h"

static const struct syscall_rule sts_syscalls[] = { CALLER_SYSCALLS };

static int serve(struct role_answer *answer, struct error *err)
{
	cleanup_buf struct buf bytes = BUF_INIT(ROLE_REQUEST_BYTES_MAX);
	struct tls_config *config = NULL;
	struct role_request request;
	struct span roots;
	int r = sealed_read(STS_FD_REQUEST, &bytes) ?:
			wire_decode(role_request_fields, &request, buf_span(&bytes));

	if (r < 0)
		return fail(err, r, "read the broker's request: %s", strerror(-r));
	r = json_seed(err) ?: tls_roots_map(STS_FD_ROOTS, &roots, err);
	if (r == 0)
		r = tls_config_new(TLS_WEB_CLIENT, &(struct tls_files){ .ca = request.ca }, &config,
				   err);
	r = r ?: confine_syscalls(sts_syscalls, ARRAY_LEN(sts_syscalls), err);
	if (r == 0) {
		tls_config_add_roots(config, roots);
		r = assume(&request, config, answer, err);
	}
	tls_config_free(config);
	return r;
}

int main(int argc, char **argv)
{
	static struct role_answer answer;
	struct error err;

	if (argc == 2)
		return herald_main(argv[1]);
	if (serve(&answer, &err) < 0)
		role_refuse(STS_FD_ANSWER, err.text);
	else
		channel_send(STS_FD_ANSWER, role_answer_fields, &answer, NULL);
	return 0;
}
