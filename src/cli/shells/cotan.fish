# Completion for fish. The command itself says what may come next.

function __cotan_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l offers ($words[1] --complete $words[2..] "$word" 2>/dev/null)
    set -l option (string match -r -- '^--[^=]*=' "$word")
    set -l value (string replace -r -- '^--[^=]*=' '' "$word")
    switch "$offers"
        case :files
            set offers (__fish_complete_path "$value")
        case :folders
            set offers (__fish_complete_directories "$value")
    end
    printf '%s\n' "$option"$offers
end

complete --command cotan --no-files --arguments '(__cotan_complete)'
