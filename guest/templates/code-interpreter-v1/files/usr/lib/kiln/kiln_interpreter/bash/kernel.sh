# shellcheck shell=bash
# Makes an interactive shell a kernel (../kernel.py). Each cell is one command line, which
# ../languages.py writes, so the prompt is where a cell ends: also one that was interrupted.

__kiln_number=0

__kiln_begin() {
	__kiln_number=$1
	builtin printf '{"type":"began","number":%d}\n' "$1" >&3
}

__kiln_end() {
	local status=$?

	# A cell may have set them, as a virtual environment's `activate` does.
	PS0='' PS1='' PS2=''
	if ((status != 0)); then
		builtin printf '{"type":"error","name":"ExitStatus","value":"%d","traceback":"%s"}\n' \
			"$status" "the last command ended with status $status" >&3
	fi
	builtin printf '{"type":"done","number":%d}\n' "$__kiln_number" >&3
}

# The group keeps `set -x` from showing our own commands.
readonly PROMPT_COMMAND='{ __kiln_end; } 2>/dev/null'
unset HISTFILE MAILCHECK
