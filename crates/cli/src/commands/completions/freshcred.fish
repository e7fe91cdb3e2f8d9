function __freshcred_complete
    set -l typed (commandline --current-token --cut-at-cursor | string unescape)
    printf '%s\n' (commandline --current-process --cut-at-cursor --tokenize) "$typed" |
        freshcred completions fish --answer 2>/dev/null
end

for program in PROGRAMS
    complete --command $program --erase
    complete --command $program --no-files --keep-order --arguments '(__freshcred_complete)'
end
