# Completion for retryshim(1). The flags come from the command itself, so they cannot go stale.
# shellcheck shell=bash

_retryshim_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

_retryshim() {
    local cur prev words cword split
    _init_completion -s -n : || return
    if ((cword == 1)); then
        _retryshim_offer 'run wait sweep doctor check explain stats --help --version'
        return
    fi

    local flag operand
    local -A operands=([--help]='')
    while read -r flag operand; do
        operands[$flag]=$operand
    done < <("${1/#\~/$HOME}" "${words[1]}" --list-flags 2>/dev/null)

    # After the flags of `run` or `sweep` comes a command, with a completion of its own.
    local i
    for ((i = 2; i <= COMP_CWORD; i++)); do
        [[ ${words[1]} == run || ${words[1]} == sweep ]] || break
        if [[ ${COMP_WORDS[i]} == -- ]] && ((i < COMP_CWORD)); then
            _command_offset $((i + 1))
            return
        elif [[ ${COMP_WORDS[i]} != -* ]]; then
            _command_offset $i
            return
        elif [[ ${operands[${COMP_WORDS[i]}]-} ]]; then
            # The shell cuts a value such as to=db:5432 at each = and :.
            [[ ${COMP_WORDS[i + 1]-} == = ]] && ((i++))
            ((i++))
            while [[ ${COMP_WORDS[i + 1]-} == [=:] ]]; do ((i += 2)); done
        fi
    done

    operand=${operands[$prev]-}
    if [[ $operand == *'|'* ]]; then
        _retryshim_offer "${operand//|/ }"
    elif [[ $operand == FILE ]]; then
        _filedir
    elif [[ $operand || $split == true ]]; then
        return
    elif [[ $cur == -* ]]; then
        _retryshim_offer "${!operands[*]}"
    elif [[ ${words[1]} == doctor ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -c -- "$cur")
    elif [[ ${words[1]} != explain && ${words[1]} != wait ]]; then
        _filedir
    fi
}

complete -F _retryshim retryshim
