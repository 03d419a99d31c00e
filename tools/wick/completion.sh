# shellcheck shell=bash
# Completes wick's commands and options, which it learns from --help.
_wick() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local command=() choices help i
  for ((i = 1; i < COMP_CWORD; ++i)); do
    [ "${COMP_WORDS[i]}" != -- ] || return 0
    if [ $i = 1 ] || [[ $i = 2 && ${COMP_WORDS[1]} = fabric ]]; then
      command+=("${COMP_WORDS[i]}")
    fi
  done
  help=$("${COMP_WORDS[0]}" "${command[@]}" --help 2>/dev/null)
  if [[ $word = -* ]]; then
    choices=$(grep -oE '^ +(-[a-z],)?--[a-z-]+' <<<"$help" | grep -oE -- '--[a-z-]+')
  elif [[ $previous = --* ]]; then
    choices=$(sed -n "s/^ *$previous [^ ]*{\([^}]*\)}.*/\1/p" <<<"$help" | tr , ' ')
  else
    choices=$(sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\) .*/\1/p' <<<"$help")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _wick wick
