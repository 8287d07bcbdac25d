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
# Sets $_cudafix_list to the models of this machine's GPUs, even in a shell that has turned patterns off.
_cudafix_gpu_models() {
    _cudafix_word=$- _cudafix_list=
    if [ -n "${ZSH_VERSION-}" ]; then _cudafix_word=; setopt local_options glob null_glob; else set +f; fi
    for _cudafix_entry in /proc/driver/nvidia/gpus/*/information; do
        [ -r "$_cudafix_entry" ] && read -r _cudafix_rest < "$_cudafix_entry" || continue
        _cudafix_list=$_cudafix_list$_cudafix_rest
    done
    case $_cudafix_word in *f*) set -f ;; esac
}
# NAME, a folder, the arguments of _cudafix_is_branch, and the GPU models on which the folder's libcuda would fail.
_cudafix_prepend_for_driver() {
    _cudafix_is_branch "$3" "$4" || return 0
    _cudafix_gpu_models
    _cudafix_name=$1 _cudafix_new=$2
    shift 4
    for _cudafix_word do
        case $_cudafix_list in *"$_cudafix_word"*) return 0 ;; esac
    done
    _cudafix_prepend "$_cudafix_name" "$_cudafix_new"
}
