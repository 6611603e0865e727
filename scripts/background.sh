# shellcheck shell=bash disable=SC2154
# For the demo and the examples: programs that run in the background and end with the script.
# It needs lib.sh and make_scratch.

# Calls the path $1 of the sandbox at $sandbox, with curl's further arguments.
to_sandbox() {
	curl --silent --show-error --fail --max-time 30 "$sandbox$1" "${@:2}"
}

declare -A pid_of

# Runs a command in the background as $1, with its output in $scratch/$1.log.
spawn() {
	setpriv --pdeathsig KILL "${@:2}" >"$scratch/$1.log" 2>&1 </dev/null &
	pid_of[$1]=$!
}

stop_spawned() {
	kill -KILL "${pid_of[@]}" 2>/dev/null
	wait 2>/dev/null
}

require_running() {
	kill -0 "${pid_of[$1]}" 2>/dev/null || die "the $1 has stopped: $(tail -n 20 "$scratch/$1.log")"
}

# Prints the first match of the pattern $2 in the log of $1, once there is one.
await_output() {
	until grep -s -m 1 -o "$2" "$scratch/$1.log"; do
		require_running "$1"
		sleep 0.05
	done
}
