/* What a sandbox, or a volume, has had in it. A label is never taken away. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define LABEL_PRIVATE 1U
#define LABEL_UNTRUSTED 2U
#define LABELS_ALL (LABEL_PRIVATE | LABEL_UNTRUSTED)

/* With a request that brings data in: the labels of that data. */
#define LABEL_HEADER "Kiln-Label"

enum label_source {
	LABELLED_VOLUME, /* by name, like the next */
	LABELLED_SECRET,
	LABELLED_UPLOAD, /* by path */
};

/* Adds to *labels from names with commas between them. Returns false if one is no label. */
bool labels_parse(const char *text, uint32_t *labels);
/* A list of names. NULL for lack of memory. */
json_t *labels_json(uint32_t labels);
