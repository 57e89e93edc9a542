# Connects a holder to the agent's spool. The first line of stdin is the offset that the holder has
# fetched the output up to, or `end`. The agent's input follows, once `received` has been reported.

# Reports that the agent has gone, with the status $1, and leaves nothing on the host.
finish() {
    [ ! -f "$spool/errors" ] || awk '{ print "canopy-link: said " $0 }' "$spool/errors" >&2
    [ -n "$1" ] || report said "it no longer runs on its host, which may have restarted"
    end_through "$launch"
    rmdir "$spools" 2>/dev/null
    report exited "$1"
    exit 0
}

# Ends every other link, and waits until it has counted the input that it passed on. A link that
# the network cut may not know that yet.
end_other_links() {
    for link in link.*; do
        other=${link##*.}
        [ "$other" != $$ ] || continue
        while [ -e "$link" ] && is_ours "$other" && kill -TERM "$other"; do sleep 0.1; done
        rm -f "$link"
    done
}

# Sets `start` to the offset of the part that has the byte at `offset`, and deletes earlier parts.
find_part() {
    start=0
    for part in out.*; do
        [ "${part#*.}" -le "$offset" ] && [ "${part#*.}" -gt $start ] && start=${part#*.}
    done
    for part in out.*; do
        [ "${part#*.}" -ge $start ] || rm -f "$part"
    done
}

# Reports where the part ends, once it can no longer grow. Finishes if that is all there is.
check_part() {
    [ -d "$spool" ] || finish ""
    has_exited=
    [ ! -s status ] && is_ours "$(cat shell)" || has_exited=yes
    if [ -n "$has_exited" ] && [ ! -s status ] && [ "$(cat host)" != "$(uname -n)" ]; then
        # Several machines can share a name and a home folder, so the next link may have better luck.
        echo "the agent runs on $(cat host), and this link reached $(uname -n)" >&2
        exit 1
    fi
    until=$((start + $(wc -c <out.$start)))
    if [ $until -gt $start ] && [ -e out.$until ]; then
        report until $until
    elif [ -n "$has_exited" ]; then
        [ $until -gt "$offset" ] || [ -n "$is_linked" ] || finish "$(cat status 2>/dev/null)"
        report until $until
    fi
}

read -r offset || exit
[ "$offset" != end ] || { end_through "$launch" && rmdir "$spools" 2>/dev/null; exit 0; }
cd "$spool" 2>/dev/null || finish ""
umask 077
: >link.$$
end_other_links
[ -z "$SSH_AUTH_SOCK" ] || ln -sf "$SSH_AUTH_SOCK" ssh-agent
exec 3<&0 4<>bell
find_part
is_linked=
check_part
is_linked=yes

# Only `cat` is ever ended by force, so that all it has passed on reaches the agent and is counted.
received=$(awk '{ sum += $1 } END { printf "%.0f", sum }' received)
sink=in
[ -z "$has_exited" ] || sink=/dev/null
rm -f feed.$$ && mkfifo feed.$$ || exit
trap '' PIPE TERM HUP
(
    tee $sink <feed.$$ | wc -c >>received
    rm -f feed.$$
    echo >&4
) >/dev/null 2>&1 &
counter=$!
exec 6>feed.$$
chmod 200 feed.$$
(trap - TERM && exec cat) <&3 >&6 &
reader=$!
exec 6>&-
(trap - TERM && exec tail -c +$((offset - start + 1)) -f out.$start) 2>/dev/null &
follower=$!
trap 'kill $reader $follower 2>/dev/null' TERM HUP EXIT
report received "$received"
while [ -p feed.$$ ] || [ ! -d "$spool" ]; do
    check_part
    read -r rung <&4
done
wait $counter
rm -f link.$$
