# An agent's life on a host. Nothing is stored there: the shell that runs an agent has the session's
# `tag` and the number of its launch as its last arguments, so the list of processes tells all.

# The processes of the launches $1 to $2, less $3 and its children.
family() {
    processes=$(ps -ww -U "$(id -u)" -o pid= -o ppid= -o args=) || return
    printf '%s\n' "$processes" | awk -v tag="$tag" -v first="$1" -v last="$2" -v spared="${3:-0}" '
        { parent[$1] = $2 }
        $(NF - 1) == tag && $NF >= first + 0 && $NF <= last + 0 { ours[$1] = 1 }
        END {
            for (pid in parent)
                for (at = pid; at in parent && at + 0 > 1 && at != spared; at = parent[at])
                    if (at in ours) { print pid; break }
        }'
}

# Gives the processes $2… up to $1 tenths of a second to end.
gone() {
    tenths=$1
    shift
    while [ $# -gt 0 ] && ps -o stat= -p "$(echo "$*" | tr ' ' ,)" | grep -qv Z; do
        [ $((tenths -= 1)) -ge 0 ] || return 1
        sleep 0.1
    done
}

end() {
    gone "$@" && return
    shift
    kill -TERM "$@" 2>/dev/null
    kill -CONT "$@" 2>/dev/null
    gone 20 "$@" && return
    kill -KILL "$@" 2>/dev/null
    gone 50 "$@"
}

end_through() {
    earlier=$(family 0 "$1") && end 0 $earlier && return
    echo "cannot list or end the session's earlier agent; the host needs ps and awk" >&2
    exit 1
}

# Runs the agent, and ends it when stdin ends: by itself it would work on with nobody listening.
supervise() {
    launch=$1
    shift
    end_through $((launch - 1))
    # A launch that the network held up must not join a later one.
    [ -z "$(family $((launch + 1)) 1e18)" ] || exit 1
    scratch=$(mktemp -d) && mkfifo "$scratch/in" || exit
    # It outlives a TERM, so that an agent which ignores one can still be found.
    trap : TERM
    exec 3<&0
    (
        trap : TERM
        cat <&3 >"$scratch/in"
        trap '' TERM
        self=$(exec sh -c 'echo $PPID')
        end 15 $(family "$launch" "$launch" "$self")
    ) >/dev/null 2>&1 &
    exec <"$scratch/in" 3<&-
    rm -r "$scratch"
    "$@"
    status=$?
    # What it leaves running would keep the link open.
    kill -TERM -$$ 2>/dev/null
    exit $status
}
