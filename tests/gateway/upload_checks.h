/* What holds for the parsers of an upload and a download, whatever the bytes. A breach aborts. */
#pragma once

#include "supervisor/gateway/problem.h"

#define FORM_TYPE "multipart/form-data; boundary=B"

/* Each feeds the input in pieces of that size, and returns 0 or a negative errno with the problem. */

/* Appends "<name|filename>data." for each part. */
int trace_form(const char *type, struct span input, size_t step, struct buf *trace,
	       struct problem *problem);
int trace_gzip(struct span input, size_t step, struct buf *plain, struct problem *problem);

/* The size of the pieces makes no difference. */
void check_form(struct span input, size_t step);
/* The same for unpacking, and what is packed comes back. */
void check_gzip(struct span input, size_t step);
/* As a Range, as a Content-Type, and as the strings of a request's headers. */
void check_file_headers(struct span input);
