/*
 * Describing a request to the broker (lib/policy/deed.h). A command's deed is read back from the frames
 * that the agent will get, so that what is judged cannot differ from what is done. No I/O.
 */
#pragma once

#include "lib/msg/agent_files_msg.h"
#include "lib/policy/terms.h"
#include "supervisor/gateway/problem.h"

/* More input and files than this are not hashed, so only the request that asked can use its approval. */
#define DEED_HASHED_MAX (256 * KIB)
/* The largest request to the interpreter that an approver can be shown. */
#define DEED_CELL_MAX (DEED_BYTES_MAX - KIB)

struct deed_code {
	const char *language, *path; /* the second is of the file that the frames put it in */
	struct span text;
};

/* Each replaces out with an encoded deed, and returns 0 or a negative errno with the problem. */

/* Of a request that starts a command. code is NULL unless the command only runs that. */
int deed_of_start(struct span frames, const struct deed_code *code, struct buf *out,
		  struct problem *problem);
/* Leaves out empty if the frames hold no input, and no more can follow. */
int deed_of_input(struct span frames, bool more, struct buf *out, struct problem *problem);
/* The frames are those that go before the question. */
int deed_of_files(struct span frames, const struct files_msg *question, struct buf *out,
		  struct problem *problem);
/* Of a whole request to the interpreter's port. One that only looks has no words. */
int deed_of_cell(const char *method, struct span path, struct span body, struct buf *out,
		 struct problem *problem);

/* Decodes the broker's terms, and puts them ahead of the frames. Empty ones leave *terms restricting nothing. */
int terms_put_first(struct span bytes, struct terms *terms, struct buf *frames,
		    struct problem *problem);
