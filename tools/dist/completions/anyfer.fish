# Completes commands and options from the program's own help, and anything else as a file name.
function __anyfer_options
    set -l words (commandline -opc)
    set -l command $words[2]
    test "$words[2..3]" = 'container run'; and set command container run
    string match -q -- '-*' (commandline -ct)
    and anyfer $command --help 2>/dev/null | sed -nE 's/^ +(-., +)?(--?[a-z][a-z0-9_-]+).*/\2/p'
end

complete -c anyfer -n __fish_use_subcommand -f -a "(anyfer --help | sed -nE '/^SUBCOMMANDS/,/^\$/s/^  ([a-z_]+).*/\1/p')"
complete -c anyfer -a '(__anyfer_options)'
complete -c anyfer -s d -l device -x -a 'auto gpu cpu cuda vulkan dla'
complete -c anyfer -l precision -x -a 'auto f32 f16 bf16'
