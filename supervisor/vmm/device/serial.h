/*
 * As much of a 16450 UART as Linux needs for a console. It has no input, and of its output it
 * keeps only the end, to explain a guest that would not start.
 */
#pragma once

#include <pthread.h>

#include "lib/msg/wire.h"

#define SERIAL_REGISTERS 8
#define SERIAL_TAIL_BYTES 384

struct serial_registers {
	uint8_t interrupt_enable;
	uint8_t line_control;
	uint8_t modem_control;
	uint8_t scratch;
	uint8_t divisor[2];
	bool transmit_interrupt;
};

struct serial {
	pthread_mutex_t lock;
	struct serial_registers registers;
	char tail[SERIAL_TAIL_BYTES];
	uint64_t written;
};

#define SERIAL_INIT ((struct serial){ .lock = PTHREAD_MUTEX_INITIALIZER })

/* Any thread may call these. A write returns whether the guest is due an interrupt. */
uint8_t serial_read(struct serial *serial, unsigned int offset);
bool serial_write(struct serial *serial, unsigned int offset, uint8_t value);
/* The end of the output as one line. It is the guest's text. */
void serial_tail(struct serial *serial, char text[SERIAL_TAIL_BYTES + 1]);

void serial_registers_fields(struct wire *w, struct serial_registers *registers);
