/*
 * kiln-disks: finds and prepares the node's disks. lib/msg/disks_msg.h has its contract with core.
 */
#include "init/disks/key_stream.h"
#include "init/disks/lock.h"
#include "init/disks/slots.h"
#include "init/disks/state.h"
#include "init/disks/survey.h"
#include "init/disks/syscalls.h"
#include "lib/file.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"

static struct inventory inventory;

static int answer(wire_fn *fields, const void *message)
{
	cleanup_buf struct buf out = BUF_INIT(DISKS_ANSWER_MAX);

	return wire_encode(fields, message, &out) < 0 ||
	       write_all(STDOUT_FILENO, out.data, out.len) < 0;
}

static int obey(void)
{
	cleanup_buf struct buf bytes = BUF_INIT(DISKS_ANSWER_MAX);
	struct error err = { "kiln-disks got a bad order" };
	struct slots_order order;

	if (sealed_read(STDIN_FILENO, &bytes) == 0 &&
	    wire_decode(slots_order_fields, &order, buf_span(&bytes)) == 0 &&
	    slots_obey(&order, SLOTS_FD_PARCEL, &err) == 0)
		return EXIT_SUCCESS;
	write_all(STDOUT_FILENO, err.text, strlen(err.text));
	return EXIT_FAILURE;
}

/* config is NULL for a state that is mounted. */
static int serve_key(const struct buf *config)
{
	static struct keyring ring = { .accepted = key_stream_accept };
	struct state_answer state = {};
	struct error err;

	inventory_scan(&inventory);

	int r = key_stream_read(&ring.request, &err);

	if (r < 0)
		key_stream_refuse(r, err.text);
	if (config)
		r = state_run(&inventory, survey_own_disk(&inventory), buf_span(config),
			      r == 0 ? &ring : NULL, &state, &err);
	else if (r == 0)
		r = lock_check_or_change(&ring, &inventory, &err);
	explicit_bzero(&ring, sizeof(ring));
	state.wrong_key = r == -EKEYREJECTED;
	if (r < 0)
		key_stream_refuse(r, err.text);
	else
		key_stream_accept();
	return answer(state_answer_fields, &state);
}

int main(int argc, char **argv)
{
	cleanup_buf struct buf config = BUF_INIT(CONFIG_BYTES_MAX + 1);
	struct error err;

	if (confine_disks(&err) < 0) {
		log_line("%s", err.text);
		return EXIT_FAILURE;
	}
	if (argc > 1 && strcmp(argv[1], "survey") == 0) {
		struct survey survey = {};

		inventory_scan(&inventory);
		survey_run(&inventory, argv[2], &survey, &config);
		return answer(survey_fields, &survey);
	}
	if (argc > 1 && strcmp(argv[1], "state") == 0 && read_all(STDIN_FILENO, &config) == 0) {
		struct state_answer state = {};

		inventory_scan(&inventory);
		state_run(&inventory, survey_own_disk(&inventory), buf_span(&config), NULL, &state,
			  &err);
		return answer(state_answer_fields, &state);
	}
	if (argc > 1 && strcmp(argv[1], "slots") == 0)
		return obey();
	if (argc > 1 && strcmp(argv[1], "unlock") == 0 && read_all(STDIN_FILENO, &config) == 0)
		return serve_key(&config);
	if (argc > 1 && strcmp(argv[1], "key") == 0)
		return serve_key(NULL);
	log_line(
		"kiln-disks has no such command; lib/msg/disks_msg.h and lib/msg/slots_msg.h list them");
	return EXIT_FAILURE;
}
