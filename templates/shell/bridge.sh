# Runs one of the functions above for another shell, and prints the variables that it has changed.
case $1 in
    undo) names=${CUDAFIX_ACTIVE-} ;;
    serves|needs) names= ;;
    *) names=$2 ;;
esac
set -f
watched="CUDAFIX_ACTIVE CUDAFIX_CONDA CUDAFIX_LOADEDMODULES CUDAFIX_LMFILES _OLD_VIRTUAL_PATH"
for name in $names; do
    case $name in [0-9]*|*[!A-Za-z0-9_]*) continue ;; esac
    watched="$watched $name CUDAFIX_OLD_$name CUDAFIX_NEW_$name CUDAFIX_SET_$name CONDA_BACKUP_$name ${name}_BACKUP"
    watched="$watched __LMOD_STACK_$name __LMOD_REF_COUNT_$name __MODULES_PUSHENV_$name __MODULES_SHARE_$name"
done
for name in $watched; do eval "_was_$name=\${$name+=\$$name}"; done
action=$1
shift
"_cudafix_$action" "$@"
for name in $watched; do
    if eval "[ \"\$_was_$name\" != \"\${$name+=\$$name}\" ]"; then report "$name"; fi
done
