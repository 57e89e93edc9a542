# The read blocks while a holder lives. Without a holder, end the agent $1 once this folder is gone.
agent=$1
while read -r line || [ -p lifeline ]; do
    kill -0 "$agent" || agent=
    sleep 1 || exit
done
[ -n "$agent" ] || exit
kill -TERM "-$agent" && kill -CONT "-$agent" && sleep 3 && kill -KILL "-$agent"
