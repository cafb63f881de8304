# shellcheck shell=bash
# Completion for bash. The command itself says what may come next.

_cotan() {
    local line=${COMP_LINE:0:COMP_POINT} words offers
    # COMP_WORDS would be split at each = and : too. A backslash must keep a space in its word.
    # shellcheck disable=SC2162
    read -a words <<<"$line"
    [[ $line != *[^\\]' ' ]] || words+=('')
    offers=$("${1/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null | cut -f1)
    case $offers in
    :files) compopt -o default ;;
    :folders) compopt -o dirnames ;;
    *) mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$2") ;;
    esac
}

complete -F _cotan cotan
