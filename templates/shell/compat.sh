# Whether the kernel's driver is of one of the branches in $1. Where the kernel does not say, a file in $2 does.
_cudafix_is_branch() {
    if [ ! -r /proc/driver/nvidia/version ]; then
        _cudafix_rest=${2:+$2:}
        while [ -n "$_cudafix_rest" ]; do
            if [ -e "${_cudafix_rest%%:*}" ]; then return 0; fi
            _cudafix_rest=${_cudafix_rest#*:}
        done
        return 1
    fi
    read -r _cudafix_rest < /proc/driver/nvidia/version || :
    _cudafix_word=${_cudafix_rest%%.*}
    case " $1 " in *" ${_cudafix_word##* } "*) return 0 ;; *) return 1 ;; esac
}
# NAME, a folder, the two arguments above, and the GPU models on which the folder's libcuda would fail.
_cudafix_prepend_for_driver() {
    _cudafix_is_branch "$3" "$4" || return 0
    _cudafix_name=$1 _cudafix_new=$2
    shift 4
    if [ -n "${ZSH_VERSION-}" ]; then setopt local_options null_glob; fi
    for _cudafix_entry in /proc/driver/nvidia/gpus/*/information; do
        [ -r "$_cudafix_entry" ] && read -r _cudafix_rest < "$_cudafix_entry" || continue
        for _cudafix_word do
            case $_cudafix_rest in *"$_cudafix_word"*) return 0 ;; esac
        done
    done
    _cudafix_prepend "$_cudafix_name" "$_cudafix_new"
}
