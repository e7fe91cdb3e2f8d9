#compdef PROGRAMS

_freshcred() {
  local -a found folders
  local typed=${(Q)PREFIX}
  if [[ $compstate[quote] == \' ]]; then typed=$PREFIX; fi
  found=(${(f)"$(print -rl -- "${(@Q)words[1,CURRENT-1]}" "$typed" |
    freshcred completions zsh --answer 2>/dev/null)"})
  # A folder's name is not the end of the word.
  folders=(${(M)found:#*/})
  found=(${found:#*/})
  _describe freshcred found -- folders -S ''
}

# Loaded from $fpath, this file is the function's first call.
if [[ $funcstack[1] == _freshcred ]]; then
  _freshcred
else
  compdef _freshcred PROGRAMS
fi
