# The first process of a workspace. It runs the host's requests, each a call of a function below that ends in a NUL.
#
# No signal from inside can stop a first process, and this one never waits for a command. So it always sees its input
# close, as that does however the host ends. It then exits, and the kernel ends everything else in the workspace.

export -n keeper most_processes
TMPDIR=/dev/shm
exec 3>&1 4>&2 >/dev/null 2>&1
set -m # each command gets a process group
trap : HUP INT QUIT TERM USR1 USR2 ALRM PIPE
# bash gives up when it cannot fork, which a command can bring about.
trap 'end_processes; export keeper most_processes; exec /proc/self/exe -c "eval \"\$keeper\"" >&3 2>&4' EXIT

# start MARK INPUT_SIZE SCRIPT [PROGRAM...]: runs the script, through the program if there is one. The input follows
# the request. On both streams, the output comes between "MARK<" and "MARK>STATUS".
start() {
    local mark=$1 size=$2 script=$3 input=/dev/null threads=(/proc/[0-9]*/task/*)
    shift 3
    if ((${#threads[@]} > most_processes - 8)); then end_processes; fi
    mute
    if ((size)); then
        input=/.$mark
        head -c "$size" | { cat >"$input" || cat; }
    fi
    exec 5> >(exec cat >&3 3>&- 4>&-)
    relays=($!)
    exec 6> >(exec cat >&4 3>&- 4>&- 5>&-)
    relays+=($!)
    (
        exec 3>&- 4>&- <"$input"
        if ((size)); then rm -f "$input"; fi
        echo 1000 >/proc/self/oom_score_adj
        printf '%s<' "$mark" >&5
        printf '%s<' "$mark" >&6
        "$@" bash -c 'IFS= read -r -d "" -u 9 __script; exec 9<&-; eval "$__script"' 9<<<"$script" >&5 2>&6 5>&- 6>&-
        printf -v ending '%s>%03d' "$mark" $?
        printf %s "$ending" >&5 && printf %s "$ending" >&6
    ) </dev/null &
    job=$!
    exec 5>&- 6>&-
}

# What earlier commands left in the background may go on printing, but not into the next one's output.
mute() {
    local relay
    for relay in "${relays[@]}"; do
        { cat <&7 3>&- 4>&- & } 7<"/proc/$relay/fd/0" && kill -9 "$relay"
    done
    relays=()
}

# check MARK: ends the output of a command that was killed before it could.
check() {
    if [[ -z $job ]] || { ! kill -0 "$job" && ! wait "$job"; }; then stop "$1"; fi
}

stop() {
    if [[ $job ]]; then kill -9 -- "-$job"; fi
    mute
    printf '%s>137' "$1" >&3
    printf '%s>137' "$1" >&4
}

# Now and then bash leaves SIGCHLD blocked, and so stops collecting the dead. Waiting for a subshell collects them anyway.
end_processes() {
    while kill -9 -1; do (:); done
    relays=()
}

while :; do
    if IFS= read -r -d '' request; then
        eval "$request"
    elif (($? == 1)); then
        trap - EXIT
        exit
    fi
done
