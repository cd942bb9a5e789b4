/* Last acts, for when a signal kills the program. */
#pragma once

enum undo_kind {
	UNDO_DRAFT,
	UNDO_TERMINAL,
	UNDO_TEMP_TREE,
	UNDO_KINDS
};

/* From now on, undo is called, in a handler, before a signal that had none ends the program. */
void undo_on_signal(enum undo_kind kind, void (*undo)(void));
