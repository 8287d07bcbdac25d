# Brings the record's earlier values up to date with the modules that were unloaded or loaded since.
# Their effect cannot be seen where it matches ours, so the module system is asked what each one sets.
_cudafix_follow_modules() {
    if [ -z "${CUDAFIX_ACTIVE-}" ] || [ "${CUDAFIX_LOADEDMODULES-}" = "${LOADEDMODULES-}" ]; then return 0; fi
    _cudafix_each_module "${CUDAFIX_LOADEDMODULES-}" "${CUDAFIX_LMFILES-}" "${LOADEDMODULES-}" _cudafix_disown
    _cudafix_each_module "${LOADEDMODULES-}" "${_LMFILES_-}" "${CUDAFIX_LOADEDMODULES-}" _cudafix_adopt
    _cudafix_note_modules
}
# Modules, their files, those to pass over, and a function to call with each name once $_cudafix_shown is filled.
_cudafix_each_module() {
    _cudafix_modules=${1:+$1:} _cudafix_files=$2:
    while [ -n "$_cudafix_modules" ]; do
        _cudafix_entry=${_cudafix_modules%%:*} _cudafix_modules=${_cudafix_modules#*:}
        _cudafix_word=${_cudafix_files%%:*} _cudafix_files=${_cudafix_files#*:}
        if _cudafix_has "$3" "$_cudafix_entry"; then continue; fi
        _cudafix_shown=$(MODULEPATH=${_cudafix_word%"/$_cudafix_entry"*} _ModuleTable_Sz_=0 \
            LMOD_REDIRECT=no LMOD_PAGER=none LMOD_SHORT_TIME=86400 MODULES_COLOR=never \
            "${LMOD_CMD:-${MODULES_CMD:-false}}" sh show "$_cudafix_entry" 2>&1 >/dev/null) || continue
        _cudafix_each_name "$4"
    done
}
# Whether the module that was shown gives this variable this value or entry.
_cudafix_module_gives() {
    _cudafix_text=$_cudafix_shown
    while :; do
        case $_cudafix_text in *[[:space:]\"]"$1"[[:space:]\"]*) ;; *) return 1 ;; esac
        _cudafix_text=${_cudafix_text#*[[:space:]\"]"$1"[[:space:]\"]}
        case " ${_cudafix_text%%"
"*} " in *[[:space:]\":\{]"$2"[[:space:]\":\}]*) return 0 ;; esac
    done
}
# What an unloaded module gave is not given back.
_cudafix_disown() {
    eval "_cudafix_old=\${CUDAFIX_OLD_$1-} _cudafix_new=\${CUDAFIX_NEW_$1-}"
    _cudafix_rest=${_cudafix_old:+$_cudafix_old:} _cudafix_list=:
    while [ -n "$_cudafix_rest" ]; do
        _cudafix_entry=${_cudafix_rest%%:*} _cudafix_rest=${_cudafix_rest#*:}
        if [ -z "$_cudafix_entry" ] || _cudafix_has "$_cudafix_new" "$_cudafix_entry" ||
            ! _cudafix_module_gives "$1" "$_cudafix_entry"; then
            _cudafix_list=$_cudafix_list$_cudafix_entry:
        fi
    done
    if [ -n "$_cudafix_old" ]; then _cudafix_put_path "CUDAFIX_OLD_$1" "$_cudafix_list"; fi
}
# What a module that was loaded since gives, as we did, is now the module's, and stays until that is unloaded.
_cudafix_adopt() {
    _cudafix_get "CUDAFIX_SET_$1"
    if [ -n "$_cudafix_value" ] && _cudafix_module_gives "$1" "$_cudafix_value"; then
        _cudafix_undo_backups "$1" "$_cudafix_value"
        export "CUDAFIX_OLD_$1=$_cudafix_ours"
    fi
    eval "_cudafix_rest=\${CUDAFIX_NEW_$1:+\$CUDAFIX_NEW_$1:}"
    while [ -n "$_cudafix_rest" ]; do
        _cudafix_entry=${_cudafix_rest%%:*} _cudafix_rest=${_cudafix_rest#*:}
        _cudafix_get "CUDAFIX_OLD_$1"
        if _cudafix_has "$_cudafix_value" "$_cudafix_entry" || ! _cudafix_module_gives "$1" "$_cudafix_entry"; then
            continue
        fi
        export "CUDAFIX_OLD_$1=$_cudafix_entry${_cudafix_value:+:$_cudafix_value}"
        # The module system counted us as a second owner.
        _cudafix_replace "__LMOD_REF_COUNT_$1" ";" "$_cudafix_entry:2" "$_cudafix_entry:1"
        _cudafix_replace "__MODULES_SHARE_$1" : "$_cudafix_entry:2" ""
    done
}
# NAME and our value. conda and pushenv keep the value that they replace, and would bring ours back.
_cudafix_undo_backups() {
    _cudafix_ours=$2
    if [ -z "$2" ]; then return 0; fi
    for _cudafix_word in "CONDA_BACKUP_$1" "$1_BACKUP"; do
        _cudafix_get "$_cudafix_word"
        if [ "$_cudafix_value" = "$2" ]; then _cudafix_give_back "$_cudafix_word"; fi
    done
    eval "_cudafix_old=\${CUDAFIX_OLD_$1-} _cudafix_word=\${__LMOD_STACK_$1-}"
    _cudafix_replace "__MODULES_PUSHENV_$1" : "&$2" "${_cudafix_old:+&$_cudafix_old}"
    if [ -n "$_cudafix_word" ]; then
        _cudafix_replace "__LMOD_STACK_$1" : "$(_cudafix_base64 "$2")" "$(_cudafix_base64 "$_cudafix_old")"
    fi
}
_cudafix_base64() {
    printf %s "$1" | base64 -w 0
}
# NAME, a separator, an item of that list, and what takes the place of its last occurrence.
_cudafix_replace() {
    _cudafix_get "$1"
    _cudafix_text=$2$_cudafix_value$2
    case ${3:+$_cudafix_text} in *"$2$3$2"*)
        _cudafix_text=${_cudafix_text%"$2$3$2"*}$2${4:+$4$2}${_cudafix_text##*"$2$3$2"}
        _cudafix_text=${_cudafix_text#"$2"}
        _cudafix_put "$1" "${_cudafix_text%"$2"}"
    esac
}
