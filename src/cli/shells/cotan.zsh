#compdef cotan
# Completion for zsh. The command itself says what may come next.

local -a offers
offers=(${(f)"$(${~words[1]} --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
compset -P 1 '--*='
case $offers in
:files) _files ;;
:folders) _files -/ ;;
*)
    offers=(${offers/$'\t'/:})
    _describe cotan offers
    ;;
esac
