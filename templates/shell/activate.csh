@HEADER@
#
# Source it from tcsh. cudafix_deactivate takes it back.
# The settings are at the end. sh works out each change, so that all shells agree.

set _cudafix_bridge = @BRIDGE@
set _cudafix_newline = '\
'
# A venv keeps its saved PATH in a variable that sh would not see.
set _cudafix_lend = 'setenv _OLD_VIRTUAL_PATH $_OLD_VIRTUAL_PATH:q'
alias _cudafix_sh 'if ($?_OLD_VIRTUAL_PATH) eval $_cudafix_lend:q; /bin/sh -c $_cudafix_bridge:q sh $_cudafix_call:q'
alias _cudafix 'set _cudafix_call = ( \!* ); eval "`_cudafix_sh`"; unset _cudafix_call'
alias cudafix_deactivate '_cudafix undo; unset _cudafix_*; unalias _cudafix* cudafix_deactivate'

_cudafix undo

@SETTINGS@
