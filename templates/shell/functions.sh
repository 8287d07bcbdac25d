_cudafix_get() {
    eval "_cudafix_is_set=\${$1+yes} _cudafix_value=\${$1-}"
}
_cudafix_save() {
    _cudafix_get "$1"
    case " ${CUDAFIX_ACTIVE-} " in *" $1 "*) return 0 ;; esac
    export "CUDAFIX_ACTIVE=${CUDAFIX_ACTIVE:+$CUDAFIX_ACTIVE }$1"
    if [ -n "$_cudafix_is_set" ]; then export "CUDAFIX_OLD_$1=$_cudafix_value"; else unset "CUDAFIX_OLD_$1"; fi
    _cudafix_put CUDAFIX_CONDA "${CONDA_PREFIX-}"
    _cudafix_note_modules
}
_cudafix_note_modules() {
    _cudafix_put CUDAFIX_LOADEDMODULES "${LOADEDMODULES-}"
    _cudafix_put CUDAFIX_LMFILES "${_LMFILES_-}"
}
_cudafix_put() {
    if [ -n "$2" ]; then export "$1=$2"; else unset "$1"; fi
}
_cudafix_set() {
    _cudafix_save "$1"
    export "$1=$2" "CUDAFIX_SET_$1=$2"
}
_cudafix_cache_folder() {
    _cudafix_get "$1"
    if [ -n "$_cudafix_value" ]; then return 0; fi
    case ${XDG_CACHE_HOME-} in /*) _cudafix_set "$1" "$XDG_CACHE_HOME/$2"; return 0 ;; esac
    case ${HOME-} in /*) _cudafix_set "$1" "$HOME/.cache/$2" ;; esac
}
_cudafix_unset() {
    _cudafix_set "$1" ""
    unset "$1"
}
_cudafix_has() {
    case ${1:+":$1:"} in *":$2:"*) return 0 ;; *) return 1 ;; esac
}
# Search paths are handled as :a:b:, so that every entry has a colon on both sides.
_cudafix_swap() {
    _cudafix_rest=":${1:+$1:}" _cudafix_list=
    while :; do
        case $_cudafix_rest in *":$2:"*) ;; *) break ;; esac
        _cudafix_list=$_cudafix_list${_cudafix_rest%%":$2:"*}${3:+:$3}
        _cudafix_rest=:${_cudafix_rest#*":$2:"}
    done
    _cudafix_list=$_cudafix_list$_cudafix_rest
}
_cudafix_put_path() {
    _cudafix_list=${2#:}
    _cudafix_put "$1" "${_cudafix_list%:}"
}
# The loader also splits LD_LIBRARY_PATH at semicolons.
_cudafix_save_path() {
    _cudafix_save "$1"
    while [ "$1" = LD_LIBRARY_PATH ] && [ "${_cudafix_value#*;}" != "$_cudafix_value" ]; do
        _cudafix_value=${_cudafix_value%%;*}:${_cudafix_value#*;}
    done
}
_cudafix_prepend() {
    _cudafix_save_path "$1"
    # A venv's deactivate brings back the PATH that it saved, which would leave the script half undone.
    if [ "$1" = PATH ] && [ -n "${_OLD_VIRTUAL_PATH-}" ] && ! _cudafix_has "$_cudafix_value" "$2"; then
        _OLD_VIRTUAL_PATH=$2:$_OLD_VIRTUAL_PATH
    fi
    _cudafix_swap "$_cudafix_value" "$2" ""
    _cudafix_put_path "$1" ":$2$_cudafix_list"
    eval "export \"CUDAFIX_NEW_$1=\${$1-}\""
}
# NAME, an entry, and the entry that it goes ahead of; with none, it goes last.
_cudafix_insert() {
    _cudafix_save_path "$1"
    _cudafix_new=":${_cudafix_value:+$_cudafix_value:}"
    case ${3:+$_cudafix_new} in
        "") _cudafix_word=$_cudafix_new ;;
        *":${3-}:"*) _cudafix_word=${_cudafix_new%%":$3:"*}: ;;
        *) _cudafix_word=":$2:" ;;
    esac
    case $_cudafix_word in *":$2:"*) ;; *)
        _cudafix_new=${_cudafix_new#"$_cudafix_word"}
        _cudafix_swap "${_cudafix_new%:}" "$2" ""
        _cudafix_put_path "$1" "$_cudafix_word$2$_cudafix_list"
    esac
    eval "export \"CUDAFIX_NEW_$1=\${$1-}\""
}
_cudafix_remove() {
    _cudafix_save_path "$1"
    case ":$_cudafix_value:" in *":$2:"*)
        _cudafix_swap "$_cudafix_value" "$2" "${3-}"
        _cudafix_put_path "$1" "$_cudafix_list"
    esac
    eval "export \"CUDAFIX_NEW_$1=\${$1-}\""
}
# Moves the first word of $_cudafix_rest, quotes and all, into $_cudafix_word.
_cudafix_next_word() {
    _cudafix_word= _cudafix_quote=
    while [ -n "$_cudafix_rest" ]; do
        _cudafix_entry=${_cudafix_rest%"${_cudafix_rest#?}"}
        _cudafix_rest=${_cudafix_rest#?}
        case $_cudafix_quote$_cudafix_entry in
            [[:space:]]) if [ -n "$_cudafix_word" ]; then return 0; fi; continue ;;
            \"|\') _cudafix_quote=$_cudafix_entry ;;
            \"\"|\'\') _cudafix_quote= ;;
        esac
        _cudafix_word=$_cudafix_word$_cudafix_entry
    done
}
_cudafix_replace_ccbin() {
    _cudafix_save "$1"
    _cudafix_rest=$_cudafix_value _cudafix_list= _cudafix_new=${2-}
    while [ -n "$_cudafix_rest" ]; do
        _cudafix_next_word
        case $_cudafix_word in
            -ccbin|--compiler-bindir) _cudafix_new=yes; _cudafix_next_word ;;
            -ccbin=*|--compiler-bindir=*) _cudafix_new=yes ;;
            ?*) _cudafix_list="$_cudafix_list $_cudafix_word" ;;
        esac
    done
    _cudafix_list=$_cudafix_list${2:+ $2}
    if [ -n "$_cudafix_new" ]; then _cudafix_put "$1" "${_cudafix_list# }"; fi
    eval "export \"CUDAFIX_SET_$1=\${$1-}\""
}
_cudafix_drop_flag() {
    _cudafix_save "$1"
    _cudafix_rest=" $_cudafix_value " _cudafix_list=
    while :; do
        case $_cudafix_rest in *" $2 "*) ;; *) break ;; esac
        _cudafix_list=$_cudafix_list${_cudafix_rest%%" $2 "*}${3:+ $3} _cudafix_rest=" ${_cudafix_rest#*" $2 "}"
    done
    _cudafix_rest=$_cudafix_list$_cudafix_rest
    _cudafix_rest=${_cudafix_rest# }
    if [ -n "$_cudafix_is_set" ]; then export "$1=${_cudafix_rest% }"; fi
    export "CUDAFIX_SET_$1=${_cudafix_rest% }"
}
_cudafix_needs() {
    for _cudafix_entry do
        if [ -x "$_cudafix_entry" ]; then continue; fi
        printf 'cudafix: warning: this script needs %s, which is not there; run cudafix emit again\n' "$_cudafix_entry" >&2
        return 0
    done
}
_cudafix_serves() {
    _cudafix_value=${VIRTUAL_ENV:-${CONDA_PREFIX:-$1}}
    if [ "$_cudafix_value" = "$1" ] || [ "$_cudafix_value" -ef "$1" ]; then return 0; fi
    printf 'cudafix: warning: this script serves the Python in %s, but %s is active\n' "$1" "$_cudafix_value" >&2
}
