# The agent behind the prompt of `wayfare run`.
#
# The commands run in a child, which is free to jump. This parent stays at home and relays: the
# command line sends it each input, and reads one line from it for each response. Only messages with
# the secret codes are accepted, since any agent can send it a message.
lassign $argv evaluate_code complete_code

proc ::tcl::RunRepl {} {
    set parent $::agent(parent)
    set completions {}
    while 1 {
        agent_send $parent [join [list $::agent(local-server) {*}$completions] \t]
        agent_receive is_completion text -from $parent
        set completions {}
        if {$is_completion} {
            catch {set completions [::tcl::Completions {*}$text]}
        } elseif {[catch {uplevel #0 $text} result] == 1} {
            puts stderr $result
        } elseif {$result ne {}} {
            puts $result
        }
    }
}

set session [agent_submit $agent(local-server) -children 500 -procs ::tcl::RunRepl -script {
    rename exit ::tcl::Exit
    proc exit {{status 0}} {
        agent_send $::agent(parent) 2 [format %d $status]
        ::tcl::Exit $status
    }
    ::tcl::RunRepl
}]

while 1 {
    set from [agent_receive code text]
    if {$code == $evaluate_code || $code == $complete_code} {
        agent_send $session [expr {$code == $complete_code}] $text
    } elseif {$from eq $session} {
        switch -- $code {
            0 {puts [string map {\n {}} $text]}
            2 {exit $text}
            default {error $text}
        }
    }
}
