@HEADER@
#
# Source it from sh, bash, zsh or ksh. cudafix_deactivate takes it back.

_cudafix_settings() {
    _cudafix_undo

@SETTINGS@
}

# The rest is the same in every script.

@FUNCTIONS@
_cudafix_tidy() {
    unset @VARIABLE_NAMES@
}
cudafix_deactivate() {
    _cudafix_undo
    _cudafix_tidy
    unset -f @FUNCTION_NAMES@ _cudafix_settings _cudafix_tidy cudafix_deactivate
}

_cudafix_settings
_cudafix_tidy
