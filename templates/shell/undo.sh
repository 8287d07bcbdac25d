# A search path now, before us and after us. Gives $_cudafix_list: less what we added, with what we took out or moved.
_cudafix_undo_path() {
    case ${3:+":$1:"} in *":$3:"*)
        _cudafix_rest=":$1:"
        _cudafix_list=${_cudafix_rest%%":$3:"*}:${2:+$2:}${_cudafix_rest#*":$3:"}
        return 0
    esac
    _cudafix_rest=${1:+$1:} _cudafix_list=:
    while [ -n "$_cudafix_rest" ]; do
        _cudafix_entry=${_cudafix_rest%%:*} _cudafix_rest=${_cudafix_rest#*:}
        if _cudafix_has "$2" "$_cudafix_entry" || ! _cudafix_has "$3" "$_cudafix_entry"; then
            _cudafix_list=$_cudafix_list$_cudafix_entry:
        fi
    done
    # Each goes back in front of the entry that followed it; the last ones, behind the entry that they followed.
    _cudafix_rest=${2:+$2:} _cudafix_ahead=":${3:+$3:}" _cudafix_seen=: _cudafix_waiting= _cudafix_anchor=
    while [ -n "$_cudafix_rest" ]; do
        _cudafix_entry=${_cudafix_rest%%:*}: _cudafix_rest=${_cudafix_rest#*:}
        case $_cudafix_seen in *":$_cudafix_entry"*) continue ;; esac
        _cudafix_seen=$_cudafix_seen$_cudafix_entry
        case $_cudafix_ahead in
            *":$_cudafix_entry"*) _cudafix_ahead=:${_cudafix_ahead#*":$_cudafix_entry"} _cudafix_word=stayed ;;
            *) if _cudafix_has "$3" "${_cudafix_entry%:}"; then _cudafix_word=moved; else _cudafix_word=removed; fi ;;
        esac
        case $_cudafix_word$_cudafix_list in
            moved*":$_cudafix_entry"*) _cudafix_instead ""; _cudafix_waiting=$_cudafix_waiting$_cudafix_entry ;;
            *":$_cudafix_entry"*)
                _cudafix_instead "$_cudafix_waiting$_cudafix_entry"
                _cudafix_anchor=$_cudafix_entry _cudafix_waiting= ;;
            removed*) _cudafix_waiting=$_cudafix_waiting$_cudafix_entry ;;
        esac
    done
    _cudafix_entry=$_cudafix_anchor
    if [ -n "$_cudafix_entry" ]; then
        _cudafix_instead "$_cudafix_entry$_cudafix_waiting"
    else
        _cudafix_list=$_cudafix_list$_cudafix_waiting
    fi
}
# Replaces the first $_cudafix_entry in $_cudafix_list.
_cudafix_instead() {
    _cudafix_list=${_cudafix_list%%":$_cudafix_entry"*}:$1${_cudafix_list#*":$_cudafix_entry"}
}
_cudafix_give_back() {
    _cudafix_get "CUDAFIX_OLD_$_cudafix_name"
    if [ -n "$_cudafix_is_set" ]; then export "$1=$_cudafix_value"; else unset "$1"; fi
}
# NAME, its value now, before us and after us: a value that someone has set since is theirs, and stays.
_cudafix_undo_value() {
    if [ "$2" != "$4" ]; then
        case $1${4:+" $2 "} in *FLAGS" $4 "*|*FLAGS" "*" $4 "*)
            _cudafix_rest=" $2 "
            _cudafix_rest="${_cudafix_rest%%" $4 "*} ${3:+$3 }${_cudafix_rest#*" $4 "}"
            _cudafix_rest=${_cudafix_rest# }
            export "$1=${_cudafix_rest% }"
        esac
        return 0
    fi
    # What we unset, a conda environment that has been left since would have unset too.
    if [ -z "$2" ] && [ -n "${CUDAFIX_CONDA-}" ] && [ "$CUDAFIX_CONDA" != "${CONDA_PREFIX-}" ]; then
        case $3 in *"$CUDAFIX_CONDA/"*) return 0 ;; esac
    fi
    _cudafix_give_back "$1"
}
_cudafix_undo() {
    # A venv's deactivate brings back the PATH that it saved.
    if [ -n "${_OLD_VIRTUAL_PATH-}" ] && [ -n "${CUDAFIX_NEW_PATH-}" ]; then
        _cudafix_undo_path "$_OLD_VIRTUAL_PATH" "${CUDAFIX_OLD_PATH-}" "$CUDAFIX_NEW_PATH"
        _cudafix_list=${_cudafix_list#:}
        _OLD_VIRTUAL_PATH=${_cudafix_list%:}
    fi
    _cudafix_follow_modules
    _cudafix_each_name _cudafix_undo_name
    unset CUDAFIX_ACTIVE CUDAFIX_CONDA CUDAFIX_LOADEDMODULES CUDAFIX_LMFILES
}
_cudafix_undo_name() {
    eval "_cudafix_now=\${$1-} _cudafix_old=\${CUDAFIX_OLD_$1-}"
    _cudafix_get "CUDAFIX_NEW_$1"
    if [ -z "$_cudafix_is_set" ]; then
        eval "_cudafix_new=\${CUDAFIX_SET_$1-\$_cudafix_now}"
        _cudafix_undo_backups "$1" "$_cudafix_new"
        _cudafix_undo_value "$1" "$_cudafix_now" "$_cudafix_old" "$_cudafix_new"
    elif [ "$_cudafix_now" = "$_cudafix_value" ]; then
        _cudafix_give_back "$1"
    else
        _cudafix_undo_path "$_cudafix_now" "$_cudafix_old" "$_cudafix_value"
        _cudafix_put_path "$1" "$_cudafix_list"
    fi
    unset "CUDAFIX_OLD_$1" "CUDAFIX_NEW_$1" "CUDAFIX_SET_$1"
}
# Calls a function with each name in the record.
_cudafix_each_name() {
    _cudafix_names=${CUDAFIX_ACTIVE:+$CUDAFIX_ACTIVE }
    while [ -n "$_cudafix_names" ]; do
        _cudafix_name=${_cudafix_names%% *} _cudafix_names=${_cudafix_names#* }
        case $_cudafix_name in ""|[0-9]*|*[!A-Za-z0-9_]*) continue ;; esac
        "$1" "$_cudafix_name"
    done
}
