#include "lib/msg/channel.h"

#include <sys/socket.h>

#include "tests/support/temp_dir.h"

#define channel_test(name) cmocka_unit_test_setup_teardown(name, connect_ends, check_no_fd_is_left)

static int ends[2], fds_before;
static const uint8_t zeros[CHANNEL_MESSAGE_MAX + 1];
static struct span got;

static void blob(struct wire *w, void *message)
{
	wire_span(w, message, MIB);
}

static int connect_ends(void **state)
{
	(void)state;
	fds_before = count_open_fds();
	return channel_pair(ends);
}

static int check_no_fd_is_left(void **state)
{
	(void)state;
	close_fd(&ends[0]);
	close_fd(&ends[1]);
	return count_open_fds() - fds_before;
}

static int say(struct span bytes, const struct channel_fds *fds)
{
	return channel_send(ends[0], blob, &bytes, fds);
}

static int hear(struct channel_fds *fds)
{
	return channel_receive(ends[1], blob, &got, fds);
}

/* A packet of zeros, which is an empty blob if there are four. */
static void send_raw(size_t len, size_t fd_count)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(8 * sizeof(int))];
	} control = { .room = { 0 } };
	struct msghdr packet = {
		.msg_iov = &(struct iovec){ (void *)zeros, len },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(fd_count * sizeof(int)),
	};

	control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	for (size_t i = 0; i < fd_count; i++)
		memcpy(CMSG_DATA(&control.header) + i * sizeof(int), &ends[0], sizeof(int));
	assert_int_equal(sendmsg(ends[0], &packet, 0), len);
}

static void descriptors_come_in_order_with_their_own_message(void **state)
{
	cleanup_fds struct channel_fds sent = { .count = 2 }, came = { .count = 0 };
	char byte;

	(void)state;
	assert_int_equal(pipe(sent.fd), 0);
	assert_int_equal(say(span_text("first"), NULL), 0);
	assert_int_equal(say(span_text("second"), &sent), 0);
	assert_int_equal(hear(&came), 0);
	assert_int_equal(came.count, 0);
	assert_int_equal(hear(&came), 0);
	assert_memory_equal(got.data, "second", 6);
	assert_int_equal(came.count, 2);
	assert_int_equal(write(came.fd[1], "x", 1), 1);
	assert_int_equal(read(sent.fd[0], &byte, 1), 1);
	assert_int_equal(fcntl(came.fd[0], F_GETFD), FD_CLOEXEC);
	assert_int_equal(fcntl(ends[0], F_GETFD), FD_CLOEXEC);
	assert_int_equal(hear(NULL), -EAGAIN);
}

static void bad_packet_leaves_no_descriptor_and_the_channel_usable(void **state)
{
	static const struct {
		size_t len, fd_count;
		bool fds_wanted;
		int code;
	} cases[] = {
		{ 4, 1, false, -EBADMSG },
		{ 3, 2, true, -EBADMSG },
		{ 4, CHANNEL_FDS_MAX + 1, true, -EMSGSIZE },
		{ CHANNEL_MESSAGE_MAX + 1, 1, true, -EMSGSIZE },
		{ 0, 1, true, -EPIPE },
		{ 4, CHANNEL_FDS_MAX, true, 0 },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_fds struct channel_fds came = { .count = 0 };

		send_raw(cases[i].len, cases[i].fd_count);
		assert_int_equal(hear(cases[i].fds_wanted ? &came : NULL), cases[i].code);
		assert_int_equal(came.count, cases[i].code ? 0 : cases[i].fd_count);
	}
}

static void message_at_the_limit_passes_and_one_past_it_does_not(void **state)
{
	(void)state;
	assert_int_equal(say(span_of(zeros, CHANNEL_MESSAGE_MAX - 3), NULL), -EMSGSIZE);
	assert_int_equal(say(span_of(zeros, CHANNEL_MESSAGE_MAX - 4), NULL), 0);
	assert_int_equal(hear(NULL), 0);
	assert_int_equal(got.len, CHANNEL_MESSAGE_MAX - 4);
}

static void slow_peer_never_blocks_the_sender(void **state)
{
	int sent = 0, r;

	(void)state;
	while ((r = say(span_of(zeros, KIB), NULL)) == 0)
		sent++;
	assert_int_equal(r, -EAGAIN);
	while (hear(NULL) == 0)
		sent--;
	assert_int_equal(sent, 0);
}

static void last_words_of_a_peer_that_left_ours_unread_are_heard(void **state)
{
	struct span unread = span_text("unread");

	(void)state;
	assert_int_equal(channel_send(ends[1], blob, &unread, NULL), 0);
	assert_int_equal(say(span_text("last"), NULL), 0);
	close_fd(&ends[0]);
	assert_int_equal(hear(NULL), 0);
	assert_memory_equal(got.data, "last", 4);
	assert_int_equal(hear(NULL), -EPIPE);
	assert_int_equal(channel_send(ends[1], blob, &unread, NULL), -EPIPE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		channel_test(descriptors_come_in_order_with_their_own_message),
		channel_test(bad_packet_leaves_no_descriptor_and_the_channel_usable),
		channel_test(message_at_the_limit_passes_and_one_past_it_does_not),
		channel_test(slow_peer_never_blocks_the_sender),
		channel_test(last_words_of_a_peer_that_left_ours_unread_are_heard),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
