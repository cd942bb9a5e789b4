/* What the gateway, the agent and a template's interpreter agree on for the Python code of a run. */
#pragma once

#include "lib/util.h"

#define RUN_PYTHON_PROGRAM "python3"
#define RUN_PYTHON_FILE ".kiln-code.py"

/*
 * Where the interpreter leaves the code's results, which the agent sends as a collected file. It is
 * strings with terminators: for each result, pairs of a format's name and its value, and an empty one.
 */
#define RUN_RESULTS_PATH "/run/kiln-results"
#define RUN_RESULTS_MAX 1000
#define RUN_RESULTS_BYTES_MAX (16 * MIB)
/* For a value that is itself JSON, which the gateway has to parse. */
#define RUN_RESULT_JSON_MAX (128 * KIB)
