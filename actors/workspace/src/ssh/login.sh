# Takes on the variables of the user's login shell, which a command sent by ssh does not get.
# Every shell reads this one line alike, and csh can be a login shell only with it on stdin.
plain_path=$PATH
forwarded_socket=$SSH_AUTH_SOCK
exports=$(
    echo "exec sh -c 'echo; echo \"#begin\"; export -p; echo \"#end\"'" |
        "${SHELL:-sh}" -l 2>/dev/null | sed -n -e '/^#begin$/,$p' -e '/^#end$/q'
)
command eval "$exports" 2>/dev/null
[ "$PATH" = "$plain_path" ] || PATH=$PATH:$plain_path

# Sets `program`: from PATH, or else from where installers put it. `node` may be beside it there.
locate() {
    case $1 in "~/"*) program=$HOME/${1#??} ;; *) program=$1 ;; esac
    case $program in
    /*) [ -f "$program" ] && [ -x "$program" ]; return ;;
    */*) return 1 ;;
    esac
    program=$(command -v "$program") && return
    for place in "$HOME/.local/bin" "$HOME/.claude/local" "$HOME/.npm-global/bin" \
        "$HOME/.volta/bin" "$HOME/.bun/bin" "$HOME/.asdf/shims" "$HOME/.local/share/mise/shims" \
        "$HOME/.local/share/fnm/aliases/default/bin" "$HOME"/.nvm/versions/node/*/bin \
        /opt/homebrew/bin /usr/local/bin; do
        program=$place/$1
        if [ -x "$program" ]; then
            PATH=$PATH:$place
            return
        fi
    done
    return 1
}
