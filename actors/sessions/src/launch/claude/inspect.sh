# What Claude's files on a host say, each field ended by NUL. `.claude.json` has the login, and stays there.
show() {
    [ ! -f "$1" ] || head -c 1000000 "$1" | tr -d '\000'
    printf '\0'
}

inspect() {
    config=${CLAUDE_CONFIG_DIR:-$HOME/.claude}
    transcript=absent
    for file in "$config"/projects/*/"$1.jsonl"; do
        [ -f "$file" ] || continue
        transcript=empty
        if grep -q '"type":"user"' "$file"; then
            transcript=resumable
            break
        fi
    done
    printf '%s\0' "$transcript"

    top=$PWD
    while [ -n "$top" ] && [ ! -e "$top/.git" ]; do top=${top%/*}; done
    top=${top:-$PWD}
    show "$config/settings.json"
    show .claude/settings.json
    show .claude/settings.local.json
    if [ "$top" = "$PWD" ]; then printf '\0'; else show "$top/.claude/settings.local.json"; fi

    shift
    folder=$PWD
    while :; do
        for name; do
            [ "$folder" = "$HOME" ] || [ ! -e "$folder/$name" ] || printf '%s\0' "$folder/$name"
        done
        [ "$folder" != "$top" ] || break
        folder=${folder%/*}
    done
}
