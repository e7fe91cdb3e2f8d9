# shellcheck shell=bash

_freshcred() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do
    COMPREPLY+=("$word")
  done < <(printf '%s\n%s' "$2" "${COMP_LINE:0:COMP_POINT}" | freshcred completions bash --answer 2>/dev/null)
  # A folder's name is not the end of the word. The bash of macOS has no compopt.
  if [[ ${COMPREPLY[0]-} == */ ]]; then compopt -o nospace 2>/dev/null; fi
}

complete -F _freshcred PROGRAMS
