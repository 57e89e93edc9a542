# Finding and ending a session's agents on a host. The shell that runs an agent has the session's
# `tag` and the number of its `launch` as its last arguments, so the list of processes shows which run.

spools=$HOME/.canopy-spool
spool=$spools/$tag.$launch

# Sends the holder a line that it acts on.
report() {
    printf 'canopy-link: %s\n' "$*" >&2
}

# Whether the process $1 is a shell of this session's. Its id alone may have been reused. If `ps` fails,
# as on a busy host, a live process is taken to be ours.
is_ours() {
    kill -0 "$1" 2>/dev/null || return
    arguments=$(ps -ww -o args= -p "$1" 2>/dev/null) || return 0
    [ "${arguments#*"$tag"}" != "$arguments" ]
}

# Wakes the link, if there is one, to look at the spool again.
ring() {
    [ ! -p "$spool/bell" ] || echo 1<>"$spool/bell"
}

# The processes of the launches $1 to $2, except $3 and its children.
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

# Gives the processes $2… up to $1 tenths of a second to end, and then sends TERM, and at last KILL.
end() {
    gone "$@" && return
    shift
    kill -TERM "$@" 2>/dev/null
    kill -CONT "$@" 2>/dev/null
    gone 20 "$@" && return
    kill -KILL "$@" 2>/dev/null
    gone 50 "$@"
}

# Ends the launches up to $1, except the process $2 and its children, and deletes their spools.
end_through() {
    for folder in "$spools/$tag".*; do
        [ -d "$folder" ] && [ "${folder##*.}" -le "$1" ] || continue
        # The bell is kept open, so that a link can be woken once the spool has gone.
        [ ! -p "$folder/bell" ] || exec 9<>"$folder/bell"
        rm -rf "$folder"
        { echo >&9 && exec 9>&-; } 2>/dev/null
    done
    earlier=$(family 0 "$@") && end 0 $earlier && return
    echo "cannot list or end the session's earlier agent; the host needs ps and awk" >&2
    exit 1
}
