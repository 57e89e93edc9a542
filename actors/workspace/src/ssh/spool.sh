# Runs an agent so that it needs no connection. Its streams end in a private folder, the spool:
#
#   in         a named pipe that the agent reads. It is open for writing too, so it never ends.
#   out.N      the agent's output from the offset N on. A link deletes the parts that were fetched.
#   errors     the end of the agent's stderr, and `status` its exit status, once it has exited.

is_full() {
    set -- "$spool"/out.*
    [ $# -gt 4 ]
}

# Copies stdin to the spool. A part has at most 20 MiB, and copying waits while four are full.
copy_output() {
    start=0
    size=0
    while dd bs=32768 count=128 >>"$spool/out.$start" 2>/dev/null; do
        before=$size
        size=$(($(wc -c <"$spool/out.$start")))
        [ "$size" -gt "$before" ] || return 0
        [ "$size" -ge 16777216 ] || continue
        start=$((start + size))
        size=0
        : >"$spool/out.$start"
        ring
        while is_full; do sleep 1; done
    done
    return 1
}

has_link() {
    for link in "$spool"/link.*; do
        is_ours "${link##*.}" && return
    done
    return 1
}

# Ends the agent and deletes the spool once there has been no link for $1 seconds, or the spool is gone.
expire() {
    step=$(($1 / 10 + 1))
    [ $step -le 60 ] || step=60
    alone=0
    while [ -d "$spool" ] && [ $alone -lt "$1" ]; do
        sleep $step
        if has_link; then alone=0; else alone=$((alone + step)); fi
    done
    this_subshell=$(exec sh -c 'echo $PPID')
    end_through "$launch" "$this_subshell"
}

# Deletes the spools that have been idle for a day and have no shell, as after the host restarted.
sweep() {
    find "$spools" -name shell -mtime +1 2>/dev/null | while read -r shell; do
        [ "$(cat "${shell%/*}/host")" = "$(uname -n)" ] || continue
        ps -ww -o args= -p "$(cat "$shell")" | grep -q canopy- || rm -rf "${shell%/*}"
    done
}

# Runs the command $2…, which may be without a link for $1 seconds.
supervise() {
    time_limit=$1
    shift
    end_through $((launch - 1))
    # A launch that the network held up must not join a later one.
    [ -z "$(family $((launch + 1)) 1e18)" ] || exit 1
    (
        umask 077
        mkdir -p "$spool" && cd "$spool" && mkfifo in stdout stderr bell &&
            touch out.0 received errors && uname -n >host && echo $$ >shell
    ) || exit
    # A forwarded SSH agent has a new socket with each connection, so each link updates this name for it.
    if [ -n "$SSH_AUTH_SOCK" ] && [ "$SSH_AUTH_SOCK" = "$forwarded_socket" ]; then
        SSH_AUTH_SOCK=$spool/ssh-agent
    fi
    exec 3<>"$spool/in"
    report started
    exec </dev/null >/dev/null 2>&1
    # The copiers ignore these from their start, since an agent that exits at once has its group sent TERM.
    trap '' TERM HUP
    # Each stream passes through a `cat`, which HUP ends, so that its reader can be given an end of file.
    (trap - HUP && exec cat) <"$spool/stdout" | (
        umask 077
        # An agent must not work on while nothing can record it.
        copy_output || kill -TERM -$$
    ) &
    copier=$!
    (trap - HUP && exec cat) <"$spool/stderr" | tail -c 4000 >>"$spool/errors" &
    error_keeper=$!
    (
        trap : TERM HUP
        sweep
        expire "$time_limit"
    ) &
    # This shell outlives a TERM, so that an agent which ignores one can still be found. The agent itself
    # gets the default handling.
    trap : TERM HUP
    {
        # The pipes have their readers now. Any other, such as `grep -R`, would take bytes away.
        chmod 200 "$spool/in" "$spool/stdout" "$spool/stderr"
        "$@"
    } <&3 3<&- >"$spool/stdout" 2>"$spool/stderr"
    status=$?
    # Whatever the agent leaves running would keep its output open.
    trap '' TERM HUP
    kill -TERM -$$
    [ -d "$spool" ] || exit
    # What has detached itself cannot be ended, so stop reading from it once the agent's own output is copied.
    (
        trap - TERM
        while sleep 1 && is_full; do :; done
        sleep 2 && kill -HUP -$$
    ) &
    # Late input is thrown away, so that a link can still finish.
    (trap - TERM && exec cat) <&3 &
    wait $copier $error_keeper
    (umask 077 && echo $status >"$spool/status")
    ring
    wait
}
