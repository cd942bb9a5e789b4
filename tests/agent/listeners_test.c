#include "guest/agent/listeners.h"

#include <netinet/tcp.h>
#include <stdio.h>

#include "lib/util.h"
#include "tests/support/test.h"

#define REST " 00000000:00000000 00:00000000 00000000     0        0 1 1 0 100 0 0 10 0\n"

static void what_is_no_listener_is_passed_over(void **state)
{
	static const char *const lines[] = {
		"",
		"  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt\n",
		("   0: 00007F:0050 00000000:0000 0A" REST),
		("   0: 0100007F0100007F:0050 00000000:0000 0A" REST),
		("   0: 0000000000000000000000000100000000:0050 0:0000 0A" REST),
		("   0: 0200007F:00500 00000000:0000 0A" REST),
		("   0: 0200007F:1000 0200007F:0050 0A" REST),
	};
	char valid[] = "   0: 0200007F:0050 00000000:0000 0A";
	union socket_address a;

	(void)state;
	assert_true(listener_in_line(valid, 80, &a));
	assert_int_equal(ntohl(a.v4.sin_addr.s_addr), INADDR_LOOPBACK + 1);
	for (size_t i = 0; i < ARRAY_LEN(lines); i++)
		assert_false(listener_in_line(lines[i], 80, &a));
	for (size_t len = strlen(valid); len-- > 0;) {
		valid[len] = '\0';
		assert_false(listener_in_line(valid, 80, &a));
	}
}

static void any_address_is_read_back_if_it_listens_on_that_port(void **state)
{
	(void)state;
	for (int round = 0; round < 5000; round++) {
		size_t words = random_below(2) ? 4 : 1;
		uint16_t port = random_below(UINT16_MAX), asked = port + (random_below(4) == 0);
		int tcp_state = random_below(2) ? TCP_LISTEN : 1 + (int)random_below(TCP_CLOSING);
		char host[33], line[256];
		union socket_address a;
		uint32_t address[4];

		random_fill(address, sizeof(address));
		for (size_t i = 0; i < words; i++)
			sprintf(host + 8 * i, "%08X", address[i]);
		sprintf(line, "%4u: %s:%04X %s:%04X %02X" REST, random_below(100000), host, port,
			host, asked, tcp_state);

		bool found = listener_in_line(line, asked, &a);

		assert_int_equal(found, asked == port && tcp_state == TCP_LISTEN);
		if (!found)
			continue;
		assert_int_equal(a.any.sa_family, words == 1 ? AF_INET : AF_INET6);
		assert_int_equal(ntohs(a.v4.sin_port), port);
		assert_memory_equal(words == 1 ? (void *)&a.v4.sin_addr : &a.v6.sin6_addr, address,
				    words * sizeof(*address));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_no_listener_is_passed_over),
		cmocka_unit_test(any_address_is_read_back_if_it_listens_on_that_port),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
