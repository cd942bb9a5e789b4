"""docs/interpreter.md lists these."""

MIB = 1 << 20

REQUEST_BYTES = 16 * MIB
CONTEXTS = 64

# For each cell.
OUTPUT_BYTES = 16 * MIB
RESULTS_BYTES = 64 * MIB

# A result or an error, as JSON.
EVENT_BYTES = 32 * MIB
# In a result's json, data or chart. It bounds the time that they take to make.
RESULT_VALUES = 500_000
# Each of an error's value and traceback.
ERROR_CHARACTERS = 256 * 1024

# As in lib/msg/run_code.h.
RUN_RESULTS = 1000
RUN_RESULTS_BYTES = 16 * MIB
RUN_RESULT_JSON_BYTES = 128 * 1024

# How long an interrupted cell may keep the next one waiting before its kernel is killed.
INTERRUPT_GRACE_S = 5.0
