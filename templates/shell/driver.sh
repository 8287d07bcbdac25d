# The oldest branch, and the folder of a forward-compatibility libcuda that makes up for an older one.
_cudafix_needs_driver() {
    case ${2:+":${LD_LIBRARY_PATH-}:"} in *":${2-}:"*) return 0 ;; esac
    [ -r /proc/driver/nvidia/version ] && read -r _cudafix_rest < /proc/driver/nvidia/version || return 0
    _cudafix_word=${_cudafix_rest%%.*}
    _cudafix_word=${_cudafix_word##* } _cudafix_rest=${_cudafix_rest#*.}
    # JetPack 5 gives its own release, such as 35.4.1, which says nothing of a driver branch.
    case $_cudafix_word in [0-9][0-9][0-9]) ;; *) return 0 ;; esac
    if [ "$_cudafix_word" -ge "$1" ]; then return 0; fi
    printf 'cudafix: warning: this script needs driver %s or newer, and this machine has %s; run cudafix emit here\n' \
        "$1" "$_cudafix_word.${_cudafix_rest%% *}" >&2
}
