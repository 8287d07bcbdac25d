report() {
    _cudafix_get "$1"
    if [ -z "$_cudafix_is_set" ]; then printf 'unsetenv %s;' "$1"; return; fi
    rest=$_cudafix_value
    if [ "$1" = _OLD_VIRTUAL_PATH ]; then printf "set %s = '" "$1"; else printf "setenv %s '" "$1"; fi
    while :; do
        plain=${rest%%[\'\!\\"$newline"]*}
        rest=${rest#"$plain"}
        printf %s "$plain"
        case $rest in
            "") break ;;
            "$newline"*) printf %s "'\$_cudafix_newline:q'" ;;
            *) printf "'%s%s'" \\ "${rest%"${rest#?}"}" ;;
        esac
        rest=${rest#?}
    done
    printf "';"
}
newline='
'
