#include "supervisor/vmm/device/serial.h"

#include <linux/serial_reg.h>

#include "lib/util.h"

static uint8_t read_register(struct serial_registers *regs, unsigned int offset)
{
	if ((regs->line_control & UART_LCR_DLAB) && offset <= UART_DLM)
		return regs->divisor[offset];
	switch (offset) {
	case UART_IER:
		return regs->interrupt_enable;
	case UART_IIR:
		if (!regs->transmit_interrupt)
			return UART_IIR_NO_INT;
		regs->transmit_interrupt = false;
		return UART_IIR_THRI;
	case UART_LCR:
		return regs->line_control;
	case UART_MCR:
		return regs->modem_control;
	case UART_LSR:
		return UART_LSR_THRE | UART_LSR_TEMT;
	case UART_MSR:
		return UART_MSR_DCD | UART_MSR_DSR | UART_MSR_CTS;
	case UART_SCR:
		return regs->scratch;
	default:
		return 0;
	}
}

uint8_t serial_read(struct serial *serial, unsigned int offset)
{
	pthread_mutex_lock(&serial->lock);
	uint8_t value = read_register(&serial->registers, offset);
	pthread_mutex_unlock(&serial->lock);
	return value;
}

static void keep(struct serial *serial, char c)
{
	if (c != '\r' && c != '\0')
		serial->tail[serial->written++ % SERIAL_TAIL_BYTES] = c == '\n' ? (char)' ' : c;
}

bool serial_write(struct serial *serial, unsigned int offset, uint8_t value)
{
	struct serial_registers *regs = &serial->registers;

	pthread_mutex_lock(&serial->lock);
	bool was_raised = regs->transmit_interrupt;

	if ((regs->line_control & UART_LCR_DLAB) && offset <= UART_DLM) {
		regs->divisor[offset] = value;
	} else if (offset == UART_TX || offset == UART_IER) {
		if (offset == UART_TX)
			keep(serial, (char)value);
		else
			regs->interrupt_enable = value & 0x0f;
		/* The transmitter is always empty. */
		regs->transmit_interrupt = regs->interrupt_enable & UART_IER_THRI;
	} else if (offset == UART_LCR) {
		regs->line_control = value;
	} else if (offset == UART_MCR) {
		regs->modem_control = value;
	} else if (offset == UART_SCR) {
		regs->scratch = value;
	}
	bool interrupt = regs->transmit_interrupt && !was_raised;

	pthread_mutex_unlock(&serial->lock);
	return interrupt;
}

void serial_tail(struct serial *serial, char text[SERIAL_TAIL_BYTES + 1])
{
	pthread_mutex_lock(&serial->lock);
	uint64_t len = MIN(serial->written, SERIAL_TAIL_BYTES);

	for (uint64_t i = 0; i < len; i++)
		text[i] = serial->tail[(serial->written - len + i) % SERIAL_TAIL_BYTES];
	text[len] = '\0';
	pthread_mutex_unlock(&serial->lock);
}

void serial_registers_fields(struct wire *w, struct serial_registers *registers)
{
	wire_u8(w, &registers->interrupt_enable);
	wire_u8(w, &registers->line_control);
	wire_u8(w, &registers->modem_control);
	wire_u8(w, &registers->scratch);
	WIRE_OBJECT(w, registers->divisor);
	wire_bool(w, &registers->transmit_interrupt);
}
