#include "tests/support/test.h"

#include <linux/serial_reg.h>

#include "supervisor/vmm/device/serial.h"

static struct serial s;
static char tail[SERIAL_TAIL_BYTES + 1];

static int set_up(void **state)
{
	(void)state;
	s = SERIAL_INIT;
	return 0;
}

static void output_is_kept_as_one_line(void **state)
{
	const char text[] = "a\r\nb\0c";

	(void)state;
	for (size_t i = 0; i < sizeof(text); i++) {
		assert_int_equal(serial_read(&s, UART_LSR), UART_LSR_THRE | UART_LSR_TEMT);
		assert_false(serial_write(&s, UART_TX, text[i]));
	}
	serial_tail(&s, tail);
	assert_string_equal(tail, "a bc");
}

static void only_the_end_is_kept(void **state)
{
	char all[3 * SERIAL_TAIL_BYTES] = "";

	(void)state;
	for (size_t len = 0; len + 1 < sizeof(all); len++) {
		serial_tail(&s, tail);
		assert_string_equal(tail,
				    all + (len > SERIAL_TAIL_BYTES ? len - SERIAL_TAIL_BYTES : 0));
		all[len] = (char)('a' + random_below(26));
		serial_write(&s, UART_TX, all[len]);
	}
}

static void divisor_hides_the_first_two_registers(void **state)
{
	(void)state;
	serial_write(&s, UART_IER, 0xf0 | UART_IER_RDI);
	serial_write(&s, UART_LCR, UART_LCR_DLAB);
	serial_write(&s, UART_DLL, 'x');
	assert_false(serial_write(&s, UART_DLM, UART_IER_THRI));
	assert_int_equal(serial_read(&s, UART_DLL), 'x');
	assert_int_equal(serial_read(&s, UART_DLM), UART_IER_THRI);
	serial_write(&s, UART_LCR, UART_LCR_WLEN8);
	assert_int_equal(serial_read(&s, UART_IER), UART_IER_RDI);
	serial_tail(&s, tail);
	assert_string_equal(tail, "");
}

static void plain_registers_read_back(void **state)
{
	const unsigned int offsets[] = { UART_LCR, UART_MCR, UART_SCR };

	(void)state;
	for (int i = 0; i < 3; i++)
		serial_write(&s, offsets[i], i + 1);
	for (int i = 0; i < 3; i++)
		assert_int_equal(serial_read(&s, offsets[i]), i + 1);
}

static void transmit_interrupt_comes_once_until_it_is_read(void **state)
{
	(void)state;
	assert_true(serial_write(&s, UART_IER, UART_IER_THRI));
	assert_false(serial_write(&s, UART_TX, 'a'));
	assert_int_equal(serial_read(&s, UART_IIR), UART_IIR_THRI);
	assert_int_equal(serial_read(&s, UART_IIR), UART_IIR_NO_INT);
	assert_true(serial_write(&s, UART_TX, 'b'));
	assert_false(serial_write(&s, UART_IER, 0));
	assert_int_equal(serial_read(&s, UART_IIR), UART_IIR_NO_INT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(output_is_kept_as_one_line, set_up),
		cmocka_unit_test_setup(only_the_end_is_kept, set_up),
		cmocka_unit_test_setup(divisor_hides_the_first_two_registers, set_up),
		cmocka_unit_test_setup(plain_registers_read_back, set_up),
		cmocka_unit_test_setup(transmit_interrupt_comes_once_until_it_is_read, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
